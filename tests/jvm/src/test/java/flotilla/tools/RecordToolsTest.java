package flotilla.tools;

import static flotilla.harness.Waiting.PATIENCE;
import static flotilla.tools.Tool.CONSOLE_CONSUMER;
import static flotilla.tools.Tool.CONSOLE_PRODUCER;
import static flotilla.tools.Tool.CONSUMER_PERF_TEST;
import static flotilla.tools.Tool.PRODUCER_PERF_TEST;
import static flotilla.tools.Tool.rows;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class RecordToolsTest {
    private static final String LOAD = "--num-records 5000 --record-size 100 --throughput -1";

    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    void theConsoleConsumerPrintsWhatTheConsoleProducerRead() throws Exception {
        CLUSTER.topic("greetings", 1);
        var lines = "en\thello\nfr\tbonjour\n";

        CONSOLE_PRODUCER
                .on(CLUSTER, "--topic greetings --reader-property parse.key=true")
                .input(lines)
                .output();

        var consume = "--topic greetings --from-beginning --max-messages 2 --formatter-property print.key=true";
        assertThat(CONSOLE_CONSUMER.on(CLUSTER, consume).output()).isEqualTo(lines);
    }

    @Slow
    @Test
    void theLoadToolsWriteAndReadEveryRecord() throws Exception {
        var topic = CLUSTER.topic("load", 3);

        assertThat(PRODUCER_PERF_TEST.on(CLUSTER, "--topic load " + LOAD).output())
                .contains("5000 records sent");
        assertThat(topic.committed()).hasSize(5_000);

        var report = CONSUMER_PERF_TEST
                .on(CLUSTER, "--topic load --num-records 5000 --timeout " + PATIENCE.toMillis())
                .output();
        var table = report.replace(" ", "").replace(',', ' ');
        assertThat(rows(table).get(0)).containsEntry("data.consumed.in.nMsg", "5000");
    }

    @Slow
    @Test
    void theProducersLoadToolCommitsTransactions() throws Exception {
        var topic = CLUSTER.topic("transactional-load", 3);

        PRODUCER_PERF_TEST
                .on(CLUSTER, "--topic transactional-load --transaction-duration-ms 200 " + LOAD)
                .output();

        assertThat(topic.committed()).hasSize(5_000);
        var offsets = topic.endOffsets().values().stream().mapToLong(end -> end).sum();
        assertThat(offsets).as("the offsets of records and markers").isGreaterThan(5_000);
    }
}
