package flotilla.transactions;

import static flotilla.harness.Values.numbered;
import static java.util.concurrent.TimeUnit.MINUTES;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import java.util.List;
import org.apache.kafka.clients.admin.TransactionDescription;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Under version 2 each transaction takes an epoch, so Kafka Streams runs out of them in about an hour. */
@Slow
class EpochOverflowTest {
    private static final String ID = "veteran";
    private static final int LAST_EPOCH = 32_766;

    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    @Timeout(value = 15, unit = MINUTES)
    void aProducerGoesOnUnderANewIdAfterItsLastEpoch() throws Exception {
        var topic = CLUSTER.topic("epochs", 1);
        CLUSTER.admin().fenceProducers(List.of(ID)).all().get();
        try (var burner =
                new EpochBurner(CLUSTER.host(), CLUSTER.port(describe().coordinatorId()))) {
            burner.burn(ID, LAST_EPOCH - 10);
        }
        var producer = CLUSTER.clients().transactionalProducer(ID);
        var before = describe();
        assertThat(before.producerEpoch()).isEqualTo(LAST_EPOCH - 9);

        var values = numbered("transaction", 0, 20);
        for (var value : values) {
            producer.beginTransaction();
            producer.send(topic.record(0, value)).get();
            producer.commitTransaction();
        }

        assertThat(topic.committedValues()).isEqualTo(values);
        assertThat(describe().producerId()).isNotEqualTo(before.producerId());
        assertThat(describe().producerEpoch()).isEqualTo(10);
    }

    private static TransactionDescription describe() throws Exception {
        return CLUSTER.admin().describeTransactions(List.of(ID)).description(ID).get();
    }
}
