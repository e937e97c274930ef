package flotilla.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Stands in for the providers to which the example's services hand their messages. Each instance has its own path. */
final class FakeGateway implements AutoCloseable {
    private final HttpServer server;
    private final Map<String, List<String>> attempts = new HashMap<>();
    private final Map<String, Integer> refusals = new HashMap<>();

    FakeGateway(String host) throws IOException {
        server = HttpServer.create(new InetSocketAddress(host, 0), 0);
        server.createContext("/", this::answer);
        server.start();
    }

    String urlFor(String instance) {
        return "http://%s:%d/%s"
                .formatted(
                        server.getAddress().getHostString(), server.getAddress().getPort(), instance);
    }

    /** Every message that an instance has tried to deliver, whether or not it was refused. */
    synchronized List<String> attemptsOf(String instance) {
        return List.copyOf(attempts.getOrDefault(instance, List.of()));
    }

    /** Fails an instance's first attempts. */
    synchronized void refuse(String instance, int times) {
        refusals.put(instance, times);
    }

    synchronized void reset() {
        attempts.clear();
        refusals.clear();
    }

    @Override
    public void close() {
        server.stop(0);
    }

    private synchronized void answer(HttpExchange exchange) throws IOException {
        try (exchange) {
            var instance = exchange.getRequestURI().getPath().substring(1);
            var messages = attempts.computeIfAbsent(instance, unused -> new ArrayList<>());
            messages.add(new String(exchange.getRequestBody().readAllBytes(), UTF_8));
            exchange.sendResponseHeaders(messages.size() <= refusals.getOrDefault(instance, 0) ? 503 : 204, -1);
        }
    }
}
