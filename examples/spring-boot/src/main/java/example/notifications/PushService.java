package example.notifications;

import example.ProductCreatedEvent;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.stereotype.Service;

/**
 * A transactional listener. The message in the inbox and the event's offset are committed together, so the inbox gets
 * one message for each event, however often the listener fails after writing it.
 */
@Service
@Profile("push")
class PushService {
    static final String INBOX = "inbox-messages";

    private final KafkaTemplate<String, String> kafka;
    private final Gateway gateway;

    PushService(KafkaTemplate<String, String> kafka, Gateway gateway) {
        this.kafka = kafka;
        this.gateway = gateway;
    }

    @KafkaListener(topics = ProductCreatedEvent.TOPIC, groupId = "push-service")
    void announce(ProductCreatedEvent event) {
        var message = "Have a look at " + event.title();
        kafka.send(INBOX, event.productId(), message).join();
        gateway.deliver(message);
    }
}
