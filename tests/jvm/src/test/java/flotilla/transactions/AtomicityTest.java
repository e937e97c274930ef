package flotilla.transactions;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.entry;
import static org.assertj.core.api.Assertions.tuple;

import flotilla.harness.BothClients;
import flotilla.harness.Cluster;
import flotilla.harness.Topic;
import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

@BothClients
class AtomicityTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    void aTransactionCommitsOrAbortsInEveryTopicAndPartition() throws Exception {
        var debits = CLUSTER.topic("debits", 2);
        var credits = CLUSTER.topic("credits", 1);
        var producer = CLUSTER.clients().transactionalProducer("bank");

        for (var transfer : List.of("first", "aborted", "last")) {
            producer.beginTransaction();
            producer.send(debits.record(0, transfer));
            producer.send(debits.record(1, transfer));
            producer.send(credits.record(0, transfer));
            producer.flush();
            if (transfer.equals("aborted")) {
                producer.abortTransaction();
            } else {
                producer.commitTransaction();
            }
        }

        assertThat(debits.committedValues()).containsExactlyInAnyOrder("first", "first", "last", "last");
        assertThat(credits.committedValues()).containsExactly("first", "last");
        assertThat(credits.uncommitted())
                .as("each marker takes one offset")
                .extracting(ConsumerRecord::offset, ConsumerRecord::value)
                .containsExactly(tuple(0L, "first"), tuple(2L, "aborted"), tuple(4L, "last"));
    }

    @Test
    void anOpenTransactionHoldsBackEverythingBehindIt() throws Exception {
        var topic = CLUSTER.topic("held", 1);
        var producer = CLUSTER.clients().transactionalProducer("slow");
        topic.write(0, "before");
        producer.beginTransaction();
        producer.send(topic.record(0, "inside")).get();
        topic.write(0, "behind");

        var reader = CLUSTER.clients().with("isolation.level", "read_committed").consumer();
        reader.assign(topic.partitions());
        eventually(() ->
                assertThat(reader.poll(Topic.POLL)).map(ConsumerRecord::value).containsExactly("before"));
        assertThat(topic.stableOffsets()).containsExactly(entry(topic.partition(0), 1L));
        assertThat(topic.endOffsets()).containsExactly(entry(topic.partition(0), 3L));

        producer.commitTransaction();
        assertThat(topic.committedValues()).containsExactly("before", "inside", "behind");
    }

    @Test
    void interleavedTransactionsEndApart() throws Exception {
        var topic = CLUSTER.topic("interleaved", 1);
        var keeper = CLUSTER.clients().with("compression.type", "zstd").transactionalProducer("keeper");
        var quitter = CLUSTER.clients().with("compression.type", "lz4").transactionalProducer("quitter");

        keeper.beginTransaction();
        quitter.beginTransaction();
        for (var round : List.of("1", "2")) {
            quitter.send(topic.record(0, "dropped " + round)).get();
            keeper.send(topic.record(0, "kept " + round)).get();
        }
        keeper.commitTransaction();
        quitter.abortTransaction();

        assertThat(topic.committedValues()).containsExactly("kept 1", "kept 2");
    }
}
