package flotilla.harness;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Makes Kafka's clients, for keys and values that are text. They are closed after the test. */
public final class Clients {
    private final Cluster cluster;
    private final Map<String, Object> settings;

    Clients(Cluster cluster) {
        this(cluster, Map.of("bootstrap.servers", cluster.bootstrapServers()));
    }

    private Clients(Cluster cluster, Map<String, Object> settings) {
        this.cluster = cluster;
        this.settings = settings;
    }

    public Clients with(String name, Object value) {
        var more = new HashMap<>(settings);
        more.put(name, value);
        return new Clients(cluster, more);
    }

    /** Adds the {@code client.properties} of a credentials folder, as they are. */
    Clients as(Path credentials) throws IOException {
        var properties = new Properties();
        try (var file = Files.newBufferedReader(credentials.resolve("client.properties"))) {
            properties.load(file);
        }
        var more = new HashMap<>(settings);
        properties.forEach((name, value) -> more.put((String) name, value));
        return new Clients(cluster, more);
    }

    public Admin admin() {
        var admin = Admin.create(settings);
        cluster.closeLater(() -> admin.close(Duration.ZERO));
        return admin;
    }

    public Producer<String, String> producer() {
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        cluster.closeLater(() -> producer.close(Duration.ZERO));
        return producer;
    }

    /**
     * A producer that is ready to begin a transaction, and has fenced any other with this id.
     *
     * <p>Wait for its records before committing. In the client 4.4 a commit can overtake records that were sent just
     * before it, if the producer's own thread stalls at the wrong moment, and then fails with INVALID_TXN_STATE.
     */
    public Producer<String, String> transactionalProducer(String id) {
        var producer = with("transactional.id", id).producer();
        producer.initTransactions();
        return producer;
    }

    /** It starts at the beginning of a partition for which its group has no offset. */
    public Consumer<String, String> consumer() {
        var all = with("auto.offset.reset", "earliest").with("fetch.max.wait.ms", 100).settings;
        return cluster.closeLater(new KafkaConsumer<>(all, new StringDeserializer(), new StringDeserializer()));
    }
}
