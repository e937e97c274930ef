package flotilla.transactions;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.BothClients;
import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import flotilla.harness.Topic;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import org.apache.kafka.clients.admin.ListTransactionsOptions;
import org.apache.kafka.clients.admin.ProducerState;
import org.apache.kafka.clients.admin.TransactionDescription;
import org.apache.kafka.clients.admin.TransactionListing;
import org.apache.kafka.clients.admin.TransactionState;
import org.apache.kafka.clients.producer.Producer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** What a transaction's coordinator knows, and what outlives it. Each transactional id is named after its topic. */
@BothClients
class CoordinatorTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    void anAdminSeesAnOpenTransaction() throws Exception {
        var topic = CLUSTER.topic("watched", 1);
        var partition = topic.partition(0);
        var producer = CLUSTER.clients().transactionalProducer(topic.name());
        open(producer, topic, "a");

        var transaction = describe(topic);
        assertThat(transaction)
                .returns(TransactionState.ONGOING, TransactionDescription::state)
                .returns(60_000L, TransactionDescription::transactionTimeoutMs)
                .returns(Set.of(partition), TransactionDescription::topicPartitions);
        var ongoing = new ListTransactionsOptions().filterStates(List.of(TransactionState.ONGOING));
        assertThat(CLUSTER.admin().listTransactions(ongoing).all().get())
                .containsExactly(new TransactionListing("watched", transaction.producerId(), TransactionState.ONGOING));
        assertThat(CLUSTER.admin()
                        .describeProducers(List.of(partition))
                        .partitionResult(partition)
                        .get()
                        .activeProducers())
                .singleElement()
                .returns(transaction.producerId(), ProducerState::producerId)
                .returns(OptionalLong.of(0), ProducerState::currentTransactionStartOffset);

        producer.commitTransaction();
        eventually(() -> assertThat(describe(topic).state()).isEqualTo(TransactionState.COMPLETE_COMMIT));
    }

    @Test
    void theNewClientGetsAnEpochForEachTransactionAndTheOldOneKeepsItsOwn() throws Exception {
        var speaksVersion2 = System.getProperty("client.version").startsWith("4.");
        var topic = CLUSTER.topic("epochs", 1);
        var producer = CLUSTER.clients().transactionalProducer(topic.name());

        for (var value : List.of("a", "b", "c")) {
            open(producer, topic, value);
            producer.commitTransaction();
        }

        assertThat(describe(topic).producerEpoch()).isEqualTo(speaksVersion2 ? 3 : 0);
    }

    @Test
    void anOpenTransactionCommitsAfterItsCoordinatorsDeath() throws Exception {
        var topic = CLUSTER.topic("orphaned", 3);
        var producer = CLUSTER.clients().transactionalProducer(topic.name());
        open(producer, topic, "before");

        CLUSTER.kill(describe(topic).coordinatorId());
        producer.send(topic.record(0, "after")).get();
        producer.commitTransaction();

        assertThat(topic.committedValues()).containsExactlyInAnyOrder("before", "before", "before", "after");
    }

    @Slow
    @Test
    void decisionsAndOpenTransactionsOutliveTheDeathOfEveryNode() throws Exception {
        var topic = CLUSTER.topic("durable", 1);
        var producer = CLUSTER.clients().transactionalProducer(topic.name());
        open(producer, topic, "committed");
        producer.commitTransaction();
        open(producer, topic, "aborted");
        producer.abortTransaction();
        open(producer, topic, "open");

        Cluster.NODES.forEach(CLUSTER::kill);
        CLUSTER.heal();

        assertThat(topic.stableOffsets()).containsEntry(topic.partition(0), 4L);
        producer.commitTransaction();
        assertThat(topic.committedValues()).containsExactly("committed", "open");
    }

    /** Begins a transaction, and stores the value in every partition. */
    private static void open(Producer<String, String> producer, Topic topic, String value) throws Exception {
        producer.beginTransaction();
        for (var partition : topic.partitions()) {
            producer.send(topic.record(partition.partition(), value)).get();
        }
    }

    private static TransactionDescription describe(Topic topic) throws Exception {
        return CLUSTER.admin()
                .describeTransactions(List.of(topic.name()))
                .description(topic.name())
                .get();
    }
}
