package example.notifications;

import example.ProductCreatedEvent;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Service;

@Service
@Profile("email")
class EmailService {
    private final Gateway gateway;

    EmailService(Gateway gateway) {
        this.gateway = gateway;
    }

    @KafkaListener(topics = ProductCreatedEvent.TOPIC, groupId = "email-service")
    void announce(ProductCreatedEvent event) {
        gateway.deliver("%s is now on sale for %s".formatted(event.title(), event.price()));
    }
}
