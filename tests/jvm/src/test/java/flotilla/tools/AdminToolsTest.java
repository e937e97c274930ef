package flotilla.tools;

import static flotilla.harness.Waiting.eventually;
import static flotilla.tools.Tool.CONFIGS;
import static flotilla.tools.Tool.CONSUMER_GROUPS;
import static flotilla.tools.Tool.TOPICS;
import static flotilla.tools.Tool.rows;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import flotilla.harness.Topic;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class AdminToolsTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    void kafkaTopicsCreatesAndDescribes() throws Exception {
        var create = "--create --topic orders --partitions 2 --replication-factor 3 --config cleanup.policy=compact";
        assertThat(TOPICS.on(CLUSTER, create).output()).isEqualTo("Created topic orders.\n");

        var lines =
                TOPICS.on(CLUSTER, "--describe --topic orders").output().lines().toList();

        assertThat(lines).hasSize(3);
        assertThat(lines.get(0)).contains("PartitionCount: 2", "ReplicationFactor: 3", "cleanup.policy=compact");
        assertThat(lines.get(2)).containsPattern("Partition: 1\tLeader: [123]\tReplicas: \\d,\\d,\\d\tIsr: \\d,\\d");
    }

    @Slow
    @Test
    void kafkaTopicsGrowsListsAndDeletes() throws Exception {
        var topic = CLUSTER.topic("passing", 1);

        TOPICS.on(CLUSTER, "--alter --topic passing --partitions 4").output();
        eventually(() -> assertThat(topic.partitions()).hasSize(4));
        assertThat(TOPICS.on(CLUSTER, "--list --topic pass.*").output()).isEqualTo("passing\n");

        TOPICS.on(CLUSTER, "--delete --topic passing").output();
        eventually(() -> assertThat(CLUSTER.admin().listTopics().names().get()).doesNotContain("passing"));
    }

    @Slow
    @Test
    void kafkaConfigsChangesAndDescribesATopic() throws Exception {
        CLUSTER.topic("tuned", 1);

        assertThat(CONFIGS.on(CLUSTER, "--alter --topic tuned --add-config max.message.bytes=2048")
                        .output())
                .isEqualTo("Completed updating config for topic tuned.\n");

        eventually(() -> assertThat(
                        CONFIGS.on(CLUSTER, "--describe --topic tuned").output().lines())
                .map(line -> line.strip().replaceAll(" sensitive=.*", ""))
                .containsExactly("Dynamic configs for topic tuned are:", "max.message.bytes=2048"));
    }

    @Slow
    @Test
    void kafkaConfigsDescribesABroker() throws Exception {
        assertThat(CONFIGS.on(CLUSTER, "--describe --broker 2 --all").output())
                .contains("All configs for broker 2 are:", "auto.create.topics.enable=false");
    }

    @Test
    void kafkaConsumerGroupsShowsLagAndResetsOffsets() throws Exception {
        var topic = CLUSTER.topic("invoices", 1);
        topic.write(0, "a", "b", "c");
        var member = CLUSTER.clients()
                .with("group.id", "billing")
                .with("client.id", "clerk")
                .consumer();
        member.subscribe(List.of("invoices"));
        eventually(() -> assertThat(member.poll(Topic.POLL))
                .map(record -> record.value())
                .contains("c"));
        member.commitSync();
        topic.write(0, "d", "e");

        assertThat(rows(CONSUMER_GROUPS
                        .on(CLUSTER, "--describe --group billing")
                        .output()))
                .extracting("TOPIC", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CLIENT-ID")
                .containsExactly(tuple("invoices", "3", "5", "2", "clerk"));

        member.close();
        CONSUMER_GROUPS
                .on(CLUSTER, "--reset-offsets --group billing --topic invoices --shift-by -2 --execute")
                .output();
        assertThat(topic.offsetsOf("billing")).isEqualTo(Map.of(topic.partition(0), 1L));
    }

    @Slow
    @Test
    void kafkaConsumerGroupsListsAndDeletes() throws Exception {
        var topic = CLUSTER.topic("parcels", 1);
        CONSUMER_GROUPS
                .on(CLUSTER, "--reset-offsets --group post --topic parcels --to-earliest --execute")
                .output();

        assertThat(rows(CONSUMER_GROUPS.on(CLUSTER, "--list --state").output()))
                .contains(Map.of("GROUP", "post", "STATE", "Empty"));

        assertThat(CONSUMER_GROUPS.on(CLUSTER, "--delete --group post").output())
                .contains("was successful");
        assertThat(topic.offsetsOf("post")).isEmpty();
    }
}
