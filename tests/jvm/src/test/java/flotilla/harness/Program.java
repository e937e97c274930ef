package flotilla.harness;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** A command that runs in the background, and can be killed and started again. All of its runs share one log. */
public final class Program implements AutoCloseable {
    private final Command command;
    private final Path log;

    /** The latest run, or null once the test has ended it. */
    private Process process;

    Program(Command command, Path log) throws IOException {
        this.command = command;
        this.log = log;
        process = command.start(log);
    }

    /** Starts it again, unless it runs. */
    public void revive() throws IOException {
        if (process == null) {
            process = command.start(log);
        }
    }

    /** {@code kill -9}. */
    public void kill() {
        if (process == null) {
            return;
        }
        var crashed = !process.isAlive();
        process.destroyForcibly().onExit().join();
        process = null;
        assertThat(crashed)
                .as("whether the program exited by itself; see %s", log)
                .isFalse();
    }

    /** Sends SIGTERM, and waits for the exit. */
    public void terminate() {
        process.destroy();
        eventually(() -> assertThat(process.isAlive())
                .as("whether it still runs; see %s", log)
                .isFalse());
        process = null;
    }

    /** Kills it, and fails if it has panicked or exited by itself. */
    @Override
    public void close() throws IOException {
        kill();
        assertThat(Files.readAllLines(log))
                .as("%s", log)
                .filteredOn(line -> line.contains("panicked at"))
                .isEmpty();
    }
}
