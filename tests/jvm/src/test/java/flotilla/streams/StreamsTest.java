package flotilla.streams;

import static java.util.concurrent.TimeUnit.MINUTES;

import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import java.util.ArrayDeque;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;

class StreamsTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @Test
    void aNewInstanceRestoresAKilledOnesStateFromTheChangelogs() throws Exception {
        var sales = new Sales(CLUSTER, "restored");
        var first = sales.startInstance();
        sales.trade(300);
        sales.assertExact();

        sales.tradeUntilBusy(1_000);
        first.kill();
        CLUSTER.kill(1);
        sales.startInstance();
        sales.trade(300);

        sales.assertExact();
    }

    @Slow
    @Test
    @Timeout(value = 15, unit = MINUTES)
    void countsAndJoinsStayExactWhileEachBrokerAndInstanceIsKilled() throws Exception {
        var sales = new Sales(CLUSTER, "battered");
        var instances = new ArrayDeque<>(List.of(sales.startInstance(), sales.startInstance()));

        for (int node : Cluster.NODES) {
            sales.awaitInstances(2);
            sales.tradeUntilBusy(2_000);
            CLUSTER.kill(node);
            sales.assertExact();
            CLUSTER.heal();

            sales.tradeUntilBusy(2_000);
            instances.remove().kill();
            instances.add(sales.startInstance());
            sales.assertExact();
        }

        sales.trade(0);
        sales.assertExact();
    }
}
