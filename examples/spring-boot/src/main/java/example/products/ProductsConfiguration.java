package example.products;

import example.ProductCreatedEvent;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.config.TopicConfig;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.config.TopicBuilder;

@Configuration
@Profile("products")
class ProductsConfiguration {
    /** Spring creates the topic as the service starts, unless it exists. */
    @Bean
    NewTopic productCreatedEvents() {
        return TopicBuilder.name(ProductCreatedEvent.TOPIC)
                .partitions(3)
                .replicas(3)
                .config(TopicConfig.MIN_IN_SYNC_REPLICAS_CONFIG, "2")
                .build();
    }
}
