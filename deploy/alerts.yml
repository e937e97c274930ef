# Prometheus alert rules. They take each job for one cluster, and the first expects it to be named flotilla.
# docs/monitoring.md describes the metrics.
groups:
  - name: flotilla
    rules:
      - alert: FlotillaNodeNotScraped
        expr: up{job="flotilla"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot scrape {{ $labels.instance }}
          description: Check that the node runs, and that its --http-listen port can be reached.

      - alert: FlotillaNoQuorum
        expr: flotilla_has_quorum == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The node at {{ $labels.instance }} reaches no controller
          description: Start the nodes that are down, or mend the network. If they are lost for good, see flotilla recover.

      - alert: FlotillaPartitionsRefuseWrites
        expr: max by (job, state) (flotilla_partitions{state=~"leaderless|unwritable"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Some partitions are {{ $labels.state }}, {{ $value }} in all
          description: The console's map of replicas shows which nodes they need.

      - alert: FlotillaNeedsAttention
        expr: max by (job, kind) (flotilla_needs_attention{kind!~"damage|migration|slow_disk|clock"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Something of the kind "{{ $labels.kind }}" needs a person
          description: Run flotilla cluster status, which says what it is and what to do.

      - alert: FlotillaNodeDown
        expr: max by (job) (flotilla_nodes{state="down"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Nodes that cannot be reached number {{ $value }}
          description: Run flotilla node list to see which.

      - alert: FlotillaUnderReplicated
        expr: max by (job) (flotilla_partitions{state="under_replicated"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Partitions with a replica out of sync number {{ $value }}
          description: A node is down, slow or still catching up.

      - alert: FlotillaSlowDisk
        expr: flotilla_disk_slow == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The disk of the node at {{ $labels.instance }} is much slower than its peers' disks
          description: The node has been set aside, so its partitions have one copy fewer in sync. Check or replace the disk.

      - alert: FlotillaClockIsWrong
        expr: flotilla_clock_skew_seconds > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The clock of the node at {{ $labels.instance }} is {{ $value | humanizeDuration }} off the cluster's time
          description: The node goes by its peers' clocks meanwhile. Set it right before a second one goes wrong.

      - alert: FlotillaMaintenanceLeftOn
        expr: flotilla_in_maintenance == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: The node at {{ $labels.instance }} has been in maintenance for a day
          description: The other nodes lead in its place. End that with flotilla node maintenance ID off.

      - alert: FlotillaNoSpareNode
        expr: min by (job) (flotilla_spare_nodes{keeping="writes"}) == 0 and sum by (job) (max by (job, state) (flotilla_nodes)) >= 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Losing one more node would stop some writes
          description: Bring back what is down, or give the weakest topic, which the console names, more replicas.

      - alert: FlotillaFrequentElections
        expr: sum by (job) (increase(flotilla_elections_total[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: There have been elections for half an hour
          description: Look for a node that keeps restarting, a stalling disk or a bad link. Topics that are created all the time do this too.

      - alert: FlotillaSlowFsync
        expr: histogram_quantile(0.99, rate(flotilla_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.instance }} is slow
          description: Every write waits for the slowest in-sync disk.

      - alert: FlotillaWritesFail
        expr: rate(flotilla_failed_batches_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Batches keep failing at {{ $labels.instance }}
          description: The producers' errors name the cause.

      - alert: FlotillaDiskFilling
        expr: flotilla_disk_free_bytes / flotilla_disk_size_bytes < 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.instance }} is over 85% full
          description: Shorten retention, or add a node.

      - alert: FlotillaDiskFull
        expr: flotilla_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The node at {{ $labels.instance }} refuses records for want of space
          description: Trim or delete topics, or enlarge the disk.

      - alert: FlotillaDamageStays
        expr: flotilla_damaged_segments > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The node at {{ $labels.instance }} has damaged data that has not been mended
          description: Run flotilla cluster status, which names the partitions and says whether another replica can mend them.

      # A pass takes a week at most. The metric is 0 until a node's first pass has ended.
      - alert: FlotillaScrubOverdue
        expr: time() - flotilla_last_scrub_timestamp_seconds > 9 * 86400 and (flotilla_last_scrub_timestamp_seconds > 0 or flotilla_last_scrub_timestamp_seconds offset 9d == 0)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The node at {{ $labels.instance }} has finished no scrub for nine days
          description: Damage could go unnoticed. Run flotilla node scrub, and look for a disk that is slow.

      - alert: FlotillaMigrationWaitsForRoom
        expr: max by (job) (flotilla_needs_attention{kind="migration"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nodes whose migration to the new storage format waits for room number {{ $value }}
          description: Run flotilla cluster status to see which. Trim or delete topics, or enlarge the disk.

      - alert: FlotillaQuotaNearlyReserved
        expr: max by (job, tenant) (flotilla_tenant_reserved_bytes / flotilla_tenant_quota_bytes) > 0.9
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Over 90% of a storage quota is reserved {{ with $labels.tenant }}in {{ . }}{{ end }}
          description: New topics will soon be refused.

      - alert: FlotillaTenantNearShare
        expr: max by (job, limit) (flotilla_tenants_near_share) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A tenant holds over 90% of its share of the cluster's {{ $labels.limit }}
          description: It will soon be refused more. Run flotilla tenant describe, and flotilla tenant alter --share.

      - alert: FlotillaUpgradeWaiting
        expr: min by (job) (flotilla_upgrade_waiting) == 1
        for: 7d
        labels: {severity: info}
        annotations:
          summary: Every node has run a new release for a week, and the feature level is still the old one
          description: Run flotilla cluster upgrade, unless you may still go back.

      - alert: FlotillaLagGrowing
        expr: sum by (job, group) (flotilla_group_lag_records) > 10000 and deriv(sum by (job, group) (flotilla_group_lag_records)[15m:1m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Consumers keep falling behind {{ with $labels.group }}in {{ . }}{{ end }}
          description: They may be stopped, or too few. Retention can delete what they have yet to read.

      - alert: FlotillaGroupCoordinatorFilling
        expr: max by (job, table) (flotilla_coordinator_used_percent) >= 70
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.table }} of consumer groups take {{ $value }}% of a limit
          description: At 100% new groups or members are refused. Run flotilla cluster status to see whose they are.

      - alert: FlotillaTransactionLeftOpen
        expr: max by (job) (flotilla_oldest_transaction_age_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A transaction has been open for {{ $value | humanizeDuration }}
          description: Readers of committed records wait behind it. Run flotilla transaction list to see whose it is.

      # From 80% on, a coordinator makes room by expiring idle ids, so a healthy one may stay near that.
      - alert: FlotillaTransactionCoordinatorFilling
        expr: max by (job, limit) (flotilla_transaction_coordinator_used_percent) >= 90
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A coordinator's {{ $labels.limit }} take {{ $value }}% of a limit
          description: At 100% new ones are refused. Run flotilla transaction list --all to see whose they are.

      - alert: FlotillaProcessorBlocked
        expr: max by (job, processor) (flotilla_processor_blocked) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A processor is blocked or stopped {{ with $labels.processor }}({{ . }}){{ end }}
          description: Run flotilla processor list, and describe it for the cause. Retention can delete what it has yet to read.

      - alert: FlotillaProcessorLagGrowing
        expr: sum by (job, processor) (flotilla_processor_lag_records) > 10000 and deriv(sum by (job, processor) (flotilla_processor_lag_records)[15m:1m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A processor keeps falling behind {{ with $labels.processor }}({{ . }}){{ end }}
          description: It may be paused, or too slow. Retention can delete what it has yet to read.

      - alert: FlotillaProcessorMissedRecords
        expr: sum by (job, processor) (flotilla_processor_missed_records) > max_over_time(sum by (job, processor) (flotilla_processor_missed_records)[1h:1m] offset 15m)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Records were deleted before a processor read them {{ with $labels.processor }}({{ . }}){{ end }}
          description: Run flotilla processor list to see how many, and lengthen the retention of its source.

      - alert: FlotillaCertificateExpiring
        expr: flotilla_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.instance }} expires within two weeks
          description: Put one from flotilla tls issue-node into its --tls-dir.
