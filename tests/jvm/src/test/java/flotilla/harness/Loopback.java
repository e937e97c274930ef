package flotilla.harness;

import java.io.IOException;
import java.net.BindException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.concurrent.ThreadLocalRandom;

/**
 * A loopback IP address that no other test can be using.
 *
 * <p>Holding one port claims the whole address. The Rust tests claim theirs with the same port. Tests listen below the
 * ephemeral range, so no outgoing connection takes a port while its program is down.
 */
final class Loopback implements AutoCloseable {
    private static final int CLAIM_PORT = 21_000;
    private static final int ATTEMPTS = 100;

    private final ServerSocket claim;

    private Loopback(ServerSocket claim) {
        this.claim = claim;
    }

    static Loopback claim() throws IOException {
        for (int attempt = 1; ; attempt++) {
            var address = InetAddress.getByName("127.%d.%d.%d".formatted(part(), part(), part()));
            try {
                return new Loopback(new ServerSocket(CLAIM_PORT, 1, address));
            } catch (BindException taken) {
                if (attempt == ATTEMPTS) {
                    throw new IOException("the tests need all of 127.0.0.0/8 on loopback, as Linux has it", taken);
                }
            }
        }
    }

    String host() {
        return claim.getInetAddress().getHostAddress();
    }

    @Override
    public void close() throws IOException {
        claim.close();
    }

    private static int part() {
        return ThreadLocalRandom.current().nextInt(1, 255);
    }
}
