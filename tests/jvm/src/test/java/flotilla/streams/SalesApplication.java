package flotilla.streams;

import static org.apache.kafka.streams.StreamsConfig.consumerPrefix;

import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * The Streams application under test. It counts each product's orders by the minute, and joins orders with payments.
 *
 * <p>Its arguments are the bootstrap servers, its id, with which its topics' names begin, and a folder for its state.
 */
public final class SalesApplication {
    static final Duration WINDOW = Duration.ofMinutes(1);

    /** So long that no record is ever too late, in whatever order the partitions are read. */
    private static final Duration GRACE = Duration.ofDays(1);

    private SalesApplication() {}

    public static void main(String[] arguments) {
        var streams = new KafkaStreams(topology(arguments[1]), settings(arguments[0], arguments[1], arguments[2]));
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static Topology topology(String id) {
        var builder = new StreamsBuilder();
        KStream<String, String> orders = builder.stream(id + "-orders");
        KStream<String, String> payments = builder.stream(id + "-payments");

        orders.groupBy((order, product) -> product)
                .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
                .count()
                .toStream()
                .map((window, count) ->
                        KeyValue.pair(window.key() + " at " + window.window().start(), count.toString()))
                .to(id + "-counts");
        orders.join(
                        payments,
                        (product, price) -> product + " for " + price,
                        JoinWindows.ofTimeDifferenceAndGrace(WINDOW, GRACE))
                .to(id + "-sales");
        return builder.build();
    }

    private static Properties settings(String bootstrapServers, String id, String stateFolder) {
        var settings = new Properties();
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, bootstrapServers);
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, id);
        settings.put(StreamsConfig.STATE_DIR_CONFIG, stateFolder);
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        // With no cache every order updates its count, so a count that is skipped or repeated shows in the output.
        settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        // A killed instance's partitions then move in seconds.
        settings.put(consumerPrefix("session.timeout.ms"), 6_000);
        settings.put(consumerPrefix("heartbeat.interval.ms"), 500);
        return settings;
    }
}
