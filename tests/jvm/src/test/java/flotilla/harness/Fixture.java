package flotilla.harness;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;

/**
 * A test class's address, files and programs.
 *
 * <p>What a test starts ends with that test, and what is started before the tests ends with the class. Logs stay in
 * {@code target/logs}, and a failure shows the end of each.
 */
public abstract class Fixture implements BeforeAllCallback, BeforeEachCallback, AfterEachCallback {
    private static final int TAIL_LINES = 15;

    /** The test that is running, or its class before the first test. */
    private ExtensionContext scope;

    private Loopback loopback;
    private Scratch scratch;
    private Path logs;

    /** The IP address on which the class's programs listen. */
    public String host() {
        return loopback.host();
    }

    /** A path in a folder that is deleted after the class. */
    public Path file(String name) {
        return scratch.resolve(name);
    }

    public Program start(String name, Command command) throws IOException {
        return closeLater(new Program(command, logs.resolve(name + ".log")));
    }

    public <T extends AutoCloseable> T closeLater(T resource) {
        scope.getStore(Namespace.create(this)).put(new Object(), resource);
        return resource;
    }

    @Override
    public void beforeAll(ExtensionContext context) throws Exception {
        scope = context;
        loopback = closeLater(Loopback.claim());
        scratch = closeLater(new Scratch());
        var name = context.getRequiredTestClass().getSimpleName();
        logs = Files.createDirectories(
                Path.of("target", "logs", name + "-" + host()).toAbsolutePath());
    }

    @Override
    public void beforeEach(ExtensionContext context) throws Exception {
        scope = context;
    }

    @Override
    public void afterEach(ExtensionContext context) throws IOException {
        var failure = context.getExecutionException();
        if (failure.isPresent()) {
            try (var files = Files.list(logs)) {
                for (var log : files.sorted().toList()) {
                    failure.get().addSuppressed(tailOf(log));
                }
            }
        }
    }

    private static Throwable tailOf(Path log) throws IOException {
        List<String> lines = Files.readAllLines(log);
        var last = lines.subList(Math.max(0, lines.size() - TAIL_LINES), lines.size());
        var tail = new Throwable("the end of " + log + "\n" + String.join("\n", last));
        tail.setStackTrace(new StackTraceElement[0]);
        return tail;
    }
}
