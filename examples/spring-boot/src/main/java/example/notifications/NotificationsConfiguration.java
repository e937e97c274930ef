package example.notifications;

import example.ProductCreatedEvent;
import org.apache.kafka.clients.admin.NewTopic;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.AfterRollbackProcessor;
import org.springframework.kafka.listener.CommonErrorHandler;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultAfterRollbackProcessor;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.support.converter.RecordMessageConverter;
import org.springframework.kafka.support.converter.StringJacksonJsonMessageConverter;
import org.springframework.util.backoff.BackOff;
import org.springframework.util.backoff.FixedBackOff;

/** An event that fails three times goes to the dead-letter topic. One that cannot be parsed goes there at once. */
@Configuration
@Profile({"sms", "email", "push"})
class NotificationsConfiguration {
    private static final BackOff TWO_RETRIES = new FixedBackOff(500, 2);

    @Bean
    RecordMessageConverter json() {
        return new StringJacksonJsonMessageConverter();
    }

    /** A dead letter keeps its partition's number, so this topic needs as many partitions as the events have. */
    @Bean
    NewTopic deadLetters() {
        return TopicBuilder.name(ProductCreatedEvent.TOPIC + "-dlt")
                .partitions(3)
                .replicas(3)
                .build();
    }

    @Bean
    @Profile("push")
    NewTopic inbox() {
        return TopicBuilder.name(PushService.INBOX).partitions(3).replicas(3).build();
    }

    @Bean
    @Profile("!push")
    CommonErrorHandler retries(KafkaTemplate<?, ?> kafka) {
        return new DefaultErrorHandler(new DeadLetterPublishingRecoverer(kafka), TWO_RETRIES);
    }

    /** A transactional listener retries after its rollback, so that nothing of the failed attempt is committed. */
    @Bean
    @Profile("push")
    AfterRollbackProcessor<Object, Object> retriesAfterRollback(KafkaTemplate<?, ?> kafka) {
        return new DefaultAfterRollbackProcessor<>(new DeadLetterPublishingRecoverer(kafka), TWO_RETRIES, kafka, true);
    }
}
