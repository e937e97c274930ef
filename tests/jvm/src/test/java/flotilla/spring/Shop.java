package flotilla.spring;

import static flotilla.harness.Waiting.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.Cluster;
import flotilla.harness.Command;
import flotilla.harness.Http;
import flotilla.harness.Program;
import flotilla.harness.Topic;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The four services of {@code examples/spring-boot}, each in a process of its own. */
final class Shop {
    private static final int PRODUCTS_PORT = 21_500;
    private static final List<String> LISTENERS = List.of("sms", "email", "push");

    final FakeGateway gateway;
    final Topic events;
    final Topic deadLetters;
    final Topic inbox;

    private final Cluster cluster;
    private final Http products;

    Shop(Cluster cluster) throws IOException {
        this.cluster = cluster;
        gateway = cluster.closeLater(new FakeGateway(cluster.host()));
        products = new Http(cluster.host(), PRODUCTS_PORT);
        var server = service("products").args("--server.address=" + cluster.host(), "--server.port=" + PRODUCTS_PORT);
        cluster.start("products", server);
        for (var listener : LISTENERS) {
            startListener(listener, listener);
        }
        events = cluster.existingTopic("product-created-events");
        deadLetters = cluster.existingTopic("product-created-events-dlt");
        inbox = cluster.existingTopic("inbox-messages");
        // Any answer shows that it listens.
        eventually(() -> products.get("/"));
    }

    Program startListener(String profile, String instance) throws IOException {
        var command = service(profile)
                .args("--gateway.url=" + gateway.urlFor(instance))
                .args("--spring.kafka.consumer.client-id=" + instance);
        return cluster.start(instance, command);
    }

    /** Returns the new product's id. */
    String createProduct(String title) throws Exception {
        var answer = products.send("POST", "/products", "{\"title\": \"%s\", \"price\": 4.50}".formatted(title));
        assertThat(answer.statusCode()).as(answer.body()).isEqualTo(201);
        return answer.body();
    }

    /** Waits until every service has committed every event, after which none of them does anything more. */
    void awaitIdle() throws Exception {
        for (var listener : LISTENERS) {
            events.awaitConsumedBy(listener + "-service");
        }
    }

    /** The instance that has each partition of the events, in one service. */
    Map<Integer, String> owners(String group) throws Exception {
        var owners = new HashMap<Integer, String>();
        for (var member : cluster.group(group).members()) {
            var instance = member.clientId().replaceFirst("-0$", "");
            member.assignment().topicPartitions().forEach(partition -> owners.put(partition.partition(), instance));
        }
        return owners;
    }

    /** The groups that gave up on the event with this key. */
    List<String> groupsThatGaveUpOn(String key) throws Exception {
        return deadLetters.committed().stream()
                .filter(letter -> letter.key().equals(key))
                .map(letter -> letter.headers().lastHeader("kafka_dlt-original-consumer-group"))
                .map(header -> new String(header.value(), UTF_8))
                .toList();
    }

    private Command service(String profile) {
        return Command.java()
                .args("-jar", System.getProperty("example.jar"), "--spring.profiles.active=" + profile)
                .args("--spring.kafka.bootstrap-servers=" + cluster.bootstrapServers());
    }
}
