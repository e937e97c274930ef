package example;

import java.math.BigDecimal;

/** What the products service publishes, as JSON, with the product's id as the key. */
public record ProductCreatedEvent(String productId, String title, BigDecimal price) {
    public static final String TOPIC = "product-created-events";
}
