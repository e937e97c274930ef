package flotilla.tools;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import flotilla.harness.Topic;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** {@code kafka-transactions.sh}. Each transactional id is named after its topic. */
class TransactionsToolTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    void itShowsAnOpenTransaction() throws Exception {
        openTransaction(CLUSTER.topic("shown", 1));

        var described = transactions("describe --transactional-id shown");
        assertThat(described)
                .extracting("TransactionalId", "TransactionState", "TransactionTimeoutMs", "TopicPartitions")
                .containsExactly(tuple("shown", "Ongoing", "600000", "shown-0"));
        var producerId = described.get(0).get("ProducerId");
        assertThat(transactions("list"))
                .extracting("TransactionalId", "ProducerId", "TransactionState")
                .containsOnlyOnce(tuple("shown", producerId, "Ongoing"));
        assertThat(transactions("describe-producers --topic shown --partition 0"))
                .extracting("ProducerId", "ProducerEpoch", "LastSequence", "CurrentTransactionStartOffset")
                .contains(tuple(producerId, "0", "0", "1"));
    }

    @Slow
    @Test
    void itDoesNotTakeALiveTransactionForAHangingOne() throws Exception {
        openTransaction(CLUSTER.topic("live", 1));

        assertThat(transactions("find-hanging --topic live --partition 0 --max-transaction-timeout 0"))
                .isEmpty();
    }

    @Slow
    @Test
    void itAbortsATransactionInAPartition() throws Exception {
        var topic = CLUSTER.topic("stuck", 1);
        openTransaction(topic);

        transactions("abort --topic stuck --partition 0 --start-offset 1");

        assertThat(topic.committedValues()).containsExactly("before", "behind");
    }

    @Slow
    @Test
    void itTerminatesATransactionByItsId() throws Exception {
        var topic = CLUSTER.topic("doomed", 1);
        var producer = openTransaction(topic);

        transactions("forceTerminateTransaction --transactionalId doomed");

        assertThat(topic.committedValues()).containsExactly("before", "behind");
        assertThatThrownBy(producer::commitTransaction).isInstanceOf(ProducerFencedException.class);
    }

    /** Leaves a transaction open at offset 1, between two plain records. It does not time out within a test. */
    private static Producer<String, String> openTransaction(Topic topic) throws Exception {
        var producer = CLUSTER.clients().with("transaction.timeout.ms", 600_000).transactionalProducer(topic.name());
        topic.write(0, "before");
        producer.beginTransaction();
        producer.send(topic.record(0, "inside")).get();
        topic.write(0, "behind");
        return producer;
    }

    private static List<Map<String, String>> transactions(String words) throws Exception {
        return Tool.rows(Tool.TRANSACTIONS.on(CLUSTER, words).output());
    }
}
