"""What scripts/bench and the bench-growth, bench-failover and bench-retention scripts run.

docs/performance.md gives their method.
"""
