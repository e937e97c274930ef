package flotilla.transactions;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import flotilla.harness.BothClients;
import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import java.util.List;
import org.apache.kafka.common.errors.InvalidProducerEpochException;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

@BothClients
class FencingTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    void aNewProducerAbortsAndFencesTheOldOne() throws Exception {
        var topic = CLUSTER.topic("succession", 1);
        var zombie = CLUSTER.clients().transactionalProducer("heir");
        zombie.beginTransaction();
        zombie.send(topic.record(0, "zombie")).get();

        var heir = CLUSTER.clients().transactionalProducer("heir");
        heir.beginTransaction();
        heir.send(topic.record(0, "heir")).get();

        assertThatThrownBy(zombie::commitTransaction).isInstanceOf(ProducerFencedException.class);
        heir.commitTransaction();
        assertThat(topic.committedValues()).containsExactly("heir");
    }

    @Test
    void aProducerThatAnAdminFencedStoresNothingMore() throws Exception {
        var topic = CLUSTER.topic("fenced", 1);
        var producer = CLUSTER.clients().transactionalProducer("rogue");
        producer.beginTransaction();
        producer.send(topic.record(0, "before")).get();

        CLUSTER.admin().fenceProducers(List.of("rogue")).all().get();

        assertThat(topic.committed()).isEmpty();
        assertThatThrownBy(producer.send(topic.record(0, "after"))::get)
                .hasCauseInstanceOf(InvalidProducerEpochException.class);
        assertThat(topic.uncommitted()).map(record -> record.value()).containsExactly("before");
    }

    @Slow
    @Test
    void aTransactionThatOutlastsItsTimeoutIsAborted() throws Exception {
        var topic = CLUSTER.topic("abandoned", 1);
        var producer = CLUSTER.clients().with("transaction.timeout.ms", 5_000).transactionalProducer("idler");
        producer.beginTransaction();
        producer.send(topic.record(0, "late")).get();
        topic.write(0, "behind");

        assertThat(topic.committedValues()).containsExactly("behind");
        assertThatThrownBy(producer::commitTransaction).isInstanceOf(ProducerFencedException.class);
    }

    @Test
    void aTimeoutThatIsTooLongIsRefused() {
        var clients = CLUSTER.clients().with("transaction.timeout.ms", Integer.MAX_VALUE);

        assertThatThrownBy(() -> clients.transactionalProducer("patient"))
                .hasMessageContaining("The transaction timeout is larger than the maximum");
    }
}
