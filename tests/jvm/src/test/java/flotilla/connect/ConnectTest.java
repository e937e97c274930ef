package flotilla.connect;

import static flotilla.harness.Values.numbered;
import static java.util.concurrent.TimeUnit.MINUTES;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;

class ConnectTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    void aFileIsCopiedOnceThroughAWorkersRestartAndABrokersDeath() throws Exception {
        var pipeline = new Pipeline(CLUSTER, "restarted");
        var worker = new Worker(CLUSTER, "alone", 1);
        pipeline.createConnectors(worker);
        pipeline.append(100);
        pipeline.assertCopied();

        pipeline.appendUntilBusy(1_000);
        worker.process.terminate();
        worker.process.revive();
        pipeline.assertCopied();
        assertThat(pipeline.sunk())
                .as("a sink that stops cleanly repeats nothing")
                .isEqualTo(numbered("line", 0, 1_100));

        var leader = pipeline.leader();
        pipeline.appendUntilBusy(1_000);
        CLUSTER.kill(leader);
        pipeline.assertCopied();
    }

    @Slow
    @Test
    @Timeout(value = 15, unit = MINUTES)
    void theSourceStaysExactWhileEachWorkerAndBrokerIsKilled() throws Exception {
        var pipeline = new Pipeline(CLUSTER, "battered");
        var workers = List.of(new Worker(CLUSTER, "pair", 1), new Worker(CLUSTER, "pair", 2));
        workers.forEach(Worker::awaitReady);
        pipeline.createConnectors(workers.get(0));

        for (var worker : workers) {
            pipeline.appendUntilBusy(2_000);
            worker.process.kill();
            pipeline.assertCopied();
            worker.process.revive();
            worker.awaitReady();
        }
        for (int node : Cluster.NODES) {
            pipeline.appendUntilBusy(2_000);
            CLUSTER.kill(node);
            pipeline.assertCopied();
            CLUSTER.heal();
        }
    }
}
