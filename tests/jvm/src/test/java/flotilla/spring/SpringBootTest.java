package flotilla.spring;

import static flotilla.harness.Values.numbered;
import static flotilla.harness.Waiting.eventually;
import static java.util.Collections.nCopies;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.Cluster;
import java.util.HashMap;
import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class SpringBootTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    private static Shop shop;

    @BeforeAll
    static void startServices() throws Exception {
        shop = new Shop(CLUSTER);
    }

    @BeforeEach
    void resetGateway() {
        shop.gateway.reset();
    }

    @Test
    void theNewTopicBeanGivesThreePartitionsOfThreeReplicas() throws Exception {
        assertThat(shop.events.describe().partitions())
                .map(it -> it.replicas().size())
                .containsExactly(3, 3, 3);
    }

    @Test
    void eachServiceGetsEveryEvent() throws Exception {
        shop.createProduct("Tea");
        shop.createProduct("Jam");
        shop.awaitIdle();

        assertThat(shop.gateway.attemptsOf("sms")).containsExactlyInAnyOrder("New: Tea", "New: Jam");
        assertThat(shop.gateway.attemptsOf("email"))
                .containsExactlyInAnyOrder("Tea is now on sale for 4.50", "Jam is now on sale for 4.50");
        assertThat(shop.gateway.attemptsOf("push"))
                .containsExactlyInAnyOrder("Have a look at Tea", "Have a look at Jam");
    }

    @Test
    void aSecondInstanceSharesItsServicesPartitions() throws Exception {
        var second = shop.startListener("sms", "second-sms");
        eventually(() -> assertThat(shop.owners("sms-service")).hasSize(3).containsValues("sms", "second-sms"));
        var owners = shop.owners("sms-service");

        var messages = new HashMap<String, String>();
        for (var title : numbered("Cup", 0, 30)) {
            messages.put(shop.createProduct(title), "New: " + title);
        }
        shop.awaitIdle();
        second.terminate();
        eventually(() -> assertThat(shop.owners("sms-service").values()).containsExactly("sms", "sms", "sms"));

        var events = shop.events.committed();
        for (var instance : List.of("sms", "second-sms")) {
            var itsShare = events.stream()
                    .filter(event -> messages.containsKey(event.key())
                            && owners.get(event.partition()).equals(instance))
                    .map(event -> messages.get(event.key()));
            assertThat(shop.gateway.attemptsOf(instance)).containsExactlyInAnyOrderElementsOf(itsShare.toList());
        }
    }

    @Test
    void anEventIsRetriedAndThenGoesToTheDeadLetterTopic() throws Exception {
        shop.gateway.refuse("sms", 2);
        shop.gateway.refuse("email", 3);

        var id = shop.createProduct("Pot");
        shop.awaitIdle();

        assertThat(shop.gateway.attemptsOf("sms")).isEqualTo(nCopies(3, "New: Pot"));
        assertThat(shop.gateway.attemptsOf("email")).isEqualTo(nCopies(3, "Pot is now on sale for 4.50"));
        assertThat(shop.groupsThatGaveUpOn(id)).containsExactly("email-service");
    }

    @Test
    void anEventThatCannotBeParsedGoesThereFromEveryService() throws Exception {
        shop.events.write(List.of(new ProducerRecord<>(shop.events.name(), "garbled", "not JSON")));
        shop.awaitIdle();

        assertThat(shop.groupsThatGaveUpOn("garbled"))
                .containsExactlyInAnyOrder("sms-service", "email-service", "push-service");
        assertThat(valuesOf("garbled", shop.deadLetters.committed())).containsOnly("not JSON");
    }

    @Test
    void theTransactionalListenerCommitsOnlyTheAttemptThatSucceeds() throws Exception {
        shop.gateway.refuse("push", 2);

        var id = shop.createProduct("Mug");
        shop.awaitIdle();

        assertThat(valuesOf(id, shop.inbox.uncommitted())).hasSize(3);
        assertThat(valuesOf(id, shop.inbox.committed())).containsExactly("Have a look at Mug");
        assertThat(shop.groupsThatGaveUpOn(id)).isEmpty();
    }

    @Test
    void theTransactionalListenerCommitsOnlyADeadLetterIfNoAttemptSucceeds() throws Exception {
        shop.gateway.refuse("push", 3);

        var id = shop.createProduct("Urn");
        shop.awaitIdle();

        assertThat(valuesOf(id, shop.inbox.uncommitted())).hasSize(3);
        assertThat(valuesOf(id, shop.inbox.committed())).isEmpty();
        assertThat(shop.groupsThatGaveUpOn(id)).containsExactly("push-service");
    }

    private static List<String> valuesOf(String key, List<ConsumerRecord<String, String>> records) {
        return records.stream()
                .filter(record -> record.key().equals(key))
                .map(ConsumerRecord::value)
                .toList();
    }
}
