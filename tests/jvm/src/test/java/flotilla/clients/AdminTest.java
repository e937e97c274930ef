package flotilla.clients;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.entry;

import flotilla.harness.BothClients;
import flotilla.harness.Cluster;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.GroupNotEmptyException;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.InvalidReplicationFactorException;
import org.apache.kafka.common.errors.TopicExistsException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

@BothClients
class AdminTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    private final Admin admin = CLUSTER.admin();

    @Test
    void theClusterHasThreeNodes() throws Exception {
        var cluster = admin.describeCluster();

        assertThat(cluster.nodes().get())
                .map(node -> node.host() + ":" + node.port())
                .containsExactlyInAnyOrder(CLUSTER.bootstrapServers().split(","));
        assertThat(cluster.controller().get().id()).isIn(Cluster.NODES);
        assertThat(cluster.clusterId().get()).isNotBlank();
    }

    @Test
    void aTopicIsCreatedGrownAndDeleted() throws Exception {
        var topic = CLUSTER.topic("orders", 2);
        assertThat(admin.listTopics().names().get()).contains("orders");

        admin.createPartitions(Map.of("orders", NewPartitions.increaseTo(3)))
                .all()
                .get();
        eventually(() -> assertThat(topic.describe().partitions())
                .map(it -> it.isr().size())
                .containsExactly(3, 3, 3));

        admin.deleteTopics(List.of("orders")).all().get();
        eventually(() -> assertThat(admin.listTopics().names().get()).doesNotContain("orders"));
    }

    @Test
    void aTopicThatCannotBeCreatedGetsKafkasError() throws Exception {
        CLUSTER.topic("taken", 1);

        var results = admin.createTopics(List.of(
                        new NewTopic("taken", 1, (short) 3),
                        new NewTopic("wide", 1, (short) 4),
                        new NewTopic("odd", 1, (short) 3).configs(Map.of("retention.ms", "soon"))))
                .values();

        assertThatThrownBy(results.get("taken")::get).hasCauseInstanceOf(TopicExistsException.class);
        assertThatThrownBy(results.get("wide")::get).hasCauseInstanceOf(InvalidReplicationFactorException.class);
        assertThatThrownBy(results.get("odd")::get).hasCauseInstanceOf(InvalidConfigurationException.class);
    }

    @Test
    void aTopicsSettingIsChanged() throws Exception {
        CLUSTER.topic("tuned", 1);
        var topic = new ConfigResource(ConfigResource.Type.TOPIC, "tuned");
        var change = new AlterConfigOp(new ConfigEntry("max.message.bytes", "2048"), AlterConfigOp.OpType.SET);

        admin.incrementalAlterConfigs(Map.of(topic, List.of(change))).all().get();

        eventually(() -> {
            var settings = admin.describeConfigs(List.of(topic)).values().get(topic);
            assertThat(settings.get().get("max.message.bytes"))
                    .returns("2048", ConfigEntry::value)
                    .returns(ConfigEntry.ConfigSource.DYNAMIC_TOPIC_CONFIG, ConfigEntry::source);
        });
    }

    @Test
    void recordsAreDeleted() throws Exception {
        var topic = CLUSTER.topic("trimmed", 1);
        topic.write(0, "a", "b", "c");

        var deleted = admin.deleteRecords(Map.of(topic.partition(0), RecordsToDelete.beforeOffset(2)));

        assertThat(deleted.lowWatermarks().get(topic.partition(0)).get().lowWatermark())
                .isEqualTo(2);
        assertThat(topic.committedValues()).containsExactly("c");
    }

    @Test
    void aGroupsOffsetsAreSetAndDeleted() throws Exception {
        var topic = CLUSTER.topic("invoices", 2);
        topic.write(0, "a", "b");
        var offsets =
                Map.of(topic.partition(0), new OffsetAndMetadata(1), topic.partition(1), new OffsetAndMetadata(0));

        admin.alterConsumerGroupOffsets("billing", offsets).all().get();
        admin.deleteConsumerGroupOffsets("billing", Set.of(topic.partition(1)))
                .all()
                .get();

        assertThat(topic.offsetsOf("billing")).containsExactly(entry(topic.partition(0), 1L));
    }

    @Test
    void aGroupIsDescribedAndIsDeletedOnlyOnceItIsEmpty() throws Exception {
        var topic = CLUSTER.topic("parcels", 2);
        topic.write(0, "a");
        var member = new Member(CLUSTER.clients().with("group.id", "post").with("client.id", "van"), topic);
        Member.pollUntil(() -> assertThat(member.values).containsExactly("a"), member);

        assertThat(CLUSTER.group("post").members())
                .singleElement()
                .returns("van", it -> it.clientId())
                .returns(Set.copyOf(topic.partitions()), it -> it.assignment().topicPartitions());
        assertThatThrownBy(admin.deleteConsumerGroups(List.of("post")).all()::get)
                .hasCauseInstanceOf(GroupNotEmptyException.class);

        member.leave();
        admin.deleteConsumerGroups(List.of("post")).all().get();
        assertThat(topic.offsetsOf("post")).isEmpty();
    }
}
