package flotilla.clients;

import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.BothClients;
import org.apache.kafka.clients.producer.Producer;
import org.junit.jupiter.api.Test;

@BothClients
class VersionTest {
    /** A mistake in the class path would otherwise test one client twice, unnoticed. */
    @Test
    void theClientIsTheOneThatThisRunIsFor() {
        var jar = Producer.class.getProtectionDomain().getCodeSource().getLocation();

        assertThat(jar.getPath()).endsWith("/kafka-clients-" + System.getProperty("client.version") + ".jar");
    }
}
