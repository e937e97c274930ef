package flotilla.transactions;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.DataInputStream;
import java.io.IOException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Uses up a transactional id's epochs, one for each InitProducerId request.
 *
 * <p>Kafka's clients send one such request at a time, which would take many minutes. This sends one on each of many
 * connections, so that the coordinator replicates them together.
 */
final class EpochBurner implements AutoCloseable {
    private static final int CONNECTIONS = 128;
    private static final short INIT_PRODUCER_ID = 22;
    private static final int ERROR_CODE_POSITION = 8;

    private final List<Socket> sockets = new ArrayList<>();

    EpochBurner(String host, int port) throws IOException {
        while (sockets.size() < CONNECTIONS) {
            sockets.add(new Socket(host, port));
        }
    }

    void burn(String id, int epochs) throws IOException {
        var request = request(id.getBytes(UTF_8));
        for (int left = epochs; left > 0; left -= CONNECTIONS) {
            var round = sockets.subList(0, Math.min(left, CONNECTIONS));
            for (var socket : round) {
                socket.getOutputStream().write(request);
            }
            for (var socket : round) {
                var input = new DataInputStream(socket.getInputStream());
                var answer = ByteBuffer.wrap(input.readNBytes(input.readInt()));
                assertThat(answer.getShort(ERROR_CODE_POSITION))
                        .as("the error code")
                        .isZero();
            }
        }
    }

    @Override
    public void close() throws IOException {
        for (var socket : sockets) {
            socket.close();
        }
    }

    private static byte[] request(byte[] id) {
        var length = 16 + id.length;
        return ByteBuffer.allocate(Integer.BYTES + length)
                .putInt(length)
                .putShort(INIT_PRODUCER_ID)
                .putShort((short) 0) // The version.
                .putInt(0) // The correlation id.
                .putShort((short) 0) // An empty client id.
                .putShort((short) id.length)
                .put(id)
                .putInt(60_000) // The transactions' time-out.
                .array();
    }
}
