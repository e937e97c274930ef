package flotilla.clients;

import static flotilla.clients.Member.pollUntil;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.BothClients;
import flotilla.harness.Clients;
import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import flotilla.harness.Topic;
import java.util.List;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

@BothClients
class RebalanceTest {
    enum Kind {
        EAGER,
        COOPERATIVE,
        KIP_848
    }

    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @ParameterizedTest
    @EnumSource
    void partitionsAndOffsetsPassToAMemberThatJoinsAndBackWhenItLeaves(Kind kind) throws Exception {
        var topic = CLUSTER.topic("shared-" + kind, 4);
        var first = new Member(group(kind, topic.name()), topic);
        writeToEachPartition(topic, "alone");
        pollUntil(() -> assertThat(first.values).hasSize(4), first);

        var second = new Member(group(kind, topic.name()), topic);
        pollUntil(() -> assertThat(first.partitions()).hasSize(2).hasSameSizeAs(second.partitions()), first, second);
        assertThat(first.partitions()).doesNotContainAnyElementsOf(second.partitions());
        assertThat(first.revocations).startsWith(kind == Kind.EAGER ? 4 : 2);
        writeToEachPartition(topic, "both");
        pollUntil(() -> assertThat(first.values.size() + second.values.size()).isEqualTo(8), first, second);

        second.leave();
        writeToEachPartition(topic, "again");
        pollUntil(() -> assertThat(first.values).hasSize(10), first);
        first.leave();

        assertThat(first.values)
                .containsExactly(
                        "alone", "alone", "alone", "alone", "both", "both", "again", "again", "again", "again");
        assertThat(second.values).containsExactly("both", "both");
        assertThat(topic.offsetsOf(topic.name())).isEqualTo(topic.endOffsets());
    }

    @Slow
    @ParameterizedTest
    @EnumSource
    void aMemberReadsOnThroughItsCoordinatorsDeath(Kind kind) throws Exception {
        var topic = CLUSTER.topic("orphaned-" + kind, 4);
        var member = new Member(group(kind, topic.name()), topic);
        writeToEachPartition(topic, "before");
        pollUntil(() -> assertThat(member.values).hasSize(4), member);

        CLUSTER.kill(CLUSTER.group(topic.name()).coordinator().id());
        writeToEachPartition(topic, "after");
        pollUntil(() -> assertThat(member.values).hasSize(8), member);
        member.commit();

        assertThat(member.values.subList(4, 8)).containsOnly("after");
        assertThat(member.revocations).isEmpty();
        assertThat(topic.offsetsOf(topic.name())).isEqualTo(topic.endOffsets());
    }

    private static Clients group(Kind kind, String id) {
        var group = CLUSTER.clients().with("group.id", id);
        var classic = group.with("group.protocol", "classic").with("heartbeat.interval.ms", 200);
        return switch (kind) {
            case EAGER -> classic.with("partition.assignment.strategy", List.of(RangeAssignor.class));
            case COOPERATIVE -> classic.with("partition.assignment.strategy", List.of(CooperativeStickyAssignor.class));
            case KIP_848 -> group.with("group.protocol", "consumer");
        };
    }

    private static void writeToEachPartition(Topic topic, String value) throws Exception {
        topic.write(topic.partitions().stream()
                .map(partition -> topic.record(partition.partition(), value))
                .toList());
    }
}
