package example.notifications;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Component;
import org.springframework.web.client.RestClient;

/** The provider that delivers a service's messages. Without a {@code gateway.url}, they are only logged. */
@Component
@Profile({"sms", "email", "push"})
class Gateway {
    private static final Logger LOG = LoggerFactory.getLogger(Gateway.class);

    private final RestClient http = RestClient.create();
    private final String url;

    Gateway(@Value("${gateway.url:}") String url) {
        this.url = url;
    }

    /** Throws if the provider is down or refuses the message. */
    void deliver(String message) {
        if (!url.isEmpty()) {
            http.post().uri(url).body(message).retrieve().toBodilessEntity();
        }
        LOG.info("Delivered: {}", message);
    }
}
