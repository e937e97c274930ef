package flotilla.connect;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.Cluster;
import flotilla.harness.Command;
import flotilla.harness.Http;
import flotilla.harness.Program;
import java.io.IOException;
import java.nio.file.Files;

/** One process of Kafka Connect in distributed mode, as {@code connect-distributed.sh} starts it. */
final class Worker {
    private static final int REST_PORTS = 21_600;

    /** A killed worker loses its tasks and transactions in seconds. One that is told to stop may take its time. */
    private static final String SETTINGS = """
            bootstrap.servers=%1$s
            listeners=%2$s
            group.id=%3$s
            config.storage.topic=%3$s-configs
            offset.storage.topic=%3$s-offsets
            offset.storage.partitions=3
            status.storage.topic=%3$s-statuses
            status.storage.partitions=3
            exactly.once.source.support=enabled
            key.converter=org.apache.kafka.connect.storage.StringConverter
            value.converter=org.apache.kafka.connect.storage.StringConverter
            plugin.discovery=service_load
            offset.flush.interval.ms=500
            offset.flush.timeout.ms=60000
            task.shutdown.graceful.timeout.ms=60000
            scheduled.rebalance.max.delay.ms=0
            session.timeout.ms=6000
            heartbeat.interval.ms=500
            consumer.session.timeout.ms=6000
            consumer.heartbeat.interval.ms=500
            consumer.isolation.level=read_committed
            producer.transaction.timeout.ms=15000
            """;

    final Program process;

    private final Http api;

    Worker(Cluster cluster, String group, int number) throws IOException {
        var name = group + "-worker-" + number;
        api = new Http(cluster.host(), REST_PORTS + number);
        var settings = cluster.file(name + ".properties");
        Files.writeString(settings, SETTINGS.formatted(cluster.bootstrapServers(), api.base(), group));
        process = cluster.start(
                name,
                Command.java("org.apache.kafka.connect.cli.ConnectDistributed").args(settings));
    }

    void awaitReady() {
        eventually(() -> assertThat(api.get("/health").statusCode()).isEqualTo(200));
    }

    /** Creates a connector. A worker refuses while its group rebalances, so this asks until it is accepted. */
    void create(String connector, String json) {
        eventually(() -> {
            var answer = api.send("PUT", "/connectors/" + connector + "/config", json);
            assertThat(answer.statusCode())
                    .as("the status of %s", answer.body())
                    .isIn(200, 201);
        });
    }
}
