package example.products;

import example.ProductCreatedEvent;
import java.math.BigDecimal;
import java.util.UUID;
import org.springframework.context.annotation.Profile;
import org.springframework.http.HttpStatus;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;

@RestController
@Profile("products")
class ProductsController {
    record NewProduct(String title, BigDecimal price) {}

    private final KafkaTemplate<String, ProductCreatedEvent> kafka;

    ProductsController(KafkaTemplate<String, ProductCreatedEvent> kafka) {
        this.kafka = kafka;
    }

    /** Answers with the product's id, once the cluster has stored its event. */
    @PostMapping("/products")
    @ResponseStatus(HttpStatus.CREATED)
    String create(@RequestBody NewProduct product) {
        var id = UUID.randomUUID().toString();
        var event = new ProductCreatedEvent(id, product.title(), product.price());
        kafka.send(ProductCreatedEvent.TOPIC, id, event).join();
        return id;
    }
}
