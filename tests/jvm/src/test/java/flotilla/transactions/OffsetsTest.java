package flotilla.transactions;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import flotilla.harness.BothClients;
import flotilla.harness.Cluster;
import flotilla.harness.Topic;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.TimeoutException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A group's offsets inside a transaction. Each test's group and transactional id are named after its topic. */
@BothClients
class OffsetsTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @ParameterizedTest
    @ValueSource(strings = {"classic", "consumer"})
    void offsetsCommitAndAbortWithTheOutput(String protocol) throws Exception {
        var input = CLUSTER.topic("input-" + protocol, 1);
        var output = CLUSTER.topic("output-" + protocol, 1);
        var member = memberThatHasRead(input, protocol);
        var producer = CLUSTER.clients().transactionalProducer(input.name());

        producer.beginTransaction();
        producer.send(output.record(0, "A")).get();
        producer.sendOffsetsToTransaction(offset(input, 1), member.groupMetadata());
        producer.commitTransaction();
        producer.beginTransaction();
        producer.send(output.record(0, "B")).get();
        producer.sendOffsetsToTransaction(offset(input, 2), member.groupMetadata());
        producer.abortTransaction();

        assertThat(member.committed(Set.of(input.partition(0)))).isEqualTo(offset(input, 1));
        assertThat(output.committedValues()).containsExactly("A");
    }

    @Test
    void aConsumerWaitsForAnOffsetThatIsPending() throws Exception {
        var input = CLUSTER.topic("pending", 1);
        var partitions = Set.of(input.partition(0));
        var member = memberThatHasRead(input, "classic");
        var producer = CLUSTER.clients().transactionalProducer(input.name());

        producer.beginTransaction();
        producer.sendOffsetsToTransaction(offset(input, 2), member.groupMetadata());
        assertThat(input.offsetsOf(input.name()))
                .as("what an admin sees without waiting")
                .isEmpty();
        assertThatThrownBy(() -> member.committed(partitions, Duration.ofSeconds(1)))
                .isInstanceOf(TimeoutException.class);

        producer.commitTransaction();
        assertThat(member.committed(partitions)).isEqualTo(offset(input, 2));
    }

    @ParameterizedTest
    @ValueSource(strings = {"classic", "consumer"})
    void aMemberThatHasLeftCannotCommit(String protocol) throws Exception {
        var input = CLUSTER.topic("stale-" + protocol, 1);
        var member = memberThatHasRead(input, protocol);
        var stale = member.groupMetadata();
        member.commitSync(offset(input, 1));
        member.close();
        var producer = CLUSTER.clients().transactionalProducer(input.name());

        producer.beginTransaction();
        assertThatThrownBy(() -> producer.sendOffsetsToTransaction(offset(input, 2), stale))
                .isInstanceOf(CommitFailedException.class);
        producer.abortTransaction();

        assertThat(input.offsetsOf(input.name())).isEqualTo(Map.of(input.partition(0), 1L));
    }

    /** Writes two records, and returns a member that has read them and committed nothing. */
    private static Consumer<String, String> memberThatHasRead(Topic input, String protocol) throws Exception {
        input.write(0, "a", "b");
        var member = CLUSTER.clients()
                .with("group.id", input.name())
                .with("group.protocol", protocol)
                .with("enable.auto.commit", false)
                .consumer();
        member.subscribe(List.of(input.name()));
        eventually(() -> assertThat(member.poll(Topic.POLL))
                .map(record -> record.value())
                .contains("b"));
        return member;
    }

    private static Map<TopicPartition, OffsetAndMetadata> offset(Topic topic, long offset) {
        return Map.of(topic.partition(0), new OffsetAndMetadata(offset));
    }
}
