package example.notifications;

import example.ProductCreatedEvent;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Service;

@Service
@Profile("sms")
class SmsService {
    private final Gateway gateway;

    SmsService(Gateway gateway) {
        this.gateway = gateway;
    }

    @KafkaListener(topics = ProductCreatedEvent.TOPIC, groupId = "sms-service")
    void announce(ProductCreatedEvent event) {
        gateway.deliver("New: " + event.title());
    }
}
