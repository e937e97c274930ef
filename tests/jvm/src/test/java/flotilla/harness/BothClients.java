package flotilla.harness;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.api.Tag;

/** Runs with the client from Kafka 4 and again with the one from Kafka 3, so it may use only what both have. */
@Tag("both-clients")
@Retention(RetentionPolicy.RUNTIME)
public @interface BothClients {}
