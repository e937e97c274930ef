package flotilla.harness;

import static flotilla.harness.Waiting.PATIENCE;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A command that has yet to run. */
public final class Command {
    /** What a command that has ended left behind. */
    public record Result(int status, String output, String errors) {}

    /** The process dies with the thread that starts it, even when the tests are killed. */
    private final List<String> line = new ArrayList<>(List.of("setpriv", "--pdeathsig", "KILL"));

    private String input = "";

    private Command() {}

    /** The binary under test. */
    public static Command flotilla() {
        var binary = System.getenv().getOrDefault("FLOTILLA_TEST_BINARY", "../../target/debug/flotilla");
        assertThat(Path.of(binary))
                .as("the binary that scripts/test-jvm builds")
                .isExecutable();
        return new Command().args(binary);
    }

    /** A JVM that starts quickly and stays small. */
    public static Command java() {
        var java = Path.of(System.getProperty("java.home"), "bin", "java");
        return new Command().args(java).words("-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx384m");
    }

    /** A main class of the tests or of their dependencies. */
    public static Command java(String mainClass) {
        return java().args("-cp", System.getProperty("java.class.path"), mainClass);
    }

    public Command args(Object... arguments) {
        for (var argument : arguments) {
            line.add(argument.toString());
        }
        return this;
    }

    /** Adds arguments, which are split at spaces. */
    public Command words(String arguments) {
        line.addAll(List.of(arguments.split(" ")));
        return this;
    }

    /** What {@link #run} feeds it. */
    public Command input(String text) {
        input = text;
        return this;
    }

    /** Runs it to its end, which must be a success, and returns its standard output. */
    public String output() throws Exception {
        var result = run();
        assertThat(result.status()).as("the status in %s", result).isZero();
        return result.output();
    }

    public Result run() throws Exception {
        try (var scratch = new Scratch()) {
            var output = scratch.resolve("output");
            var errors = scratch.resolve("errors");
            var process = builder()
                    .redirectInput(
                            Files.writeString(scratch.resolve("input"), input).toFile())
                    .redirectOutput(output.toFile())
                    .redirectError(errors.toFile())
                    .start();
            var ended = process.waitFor(PATIENCE.toSeconds(), SECONDS);
            var result =
                    new Result(process.destroyForcibly().waitFor(), Files.readString(output), Files.readString(errors));
            assertThat(ended).as("whether it ended by itself, with %s", result).isTrue();
            return result;
        }
    }

    Process start(Path log) throws IOException {
        return builder()
                .redirectErrorStream(true)
                .redirectOutput(Redirect.appendTo(log.toFile()))
                .start();
    }

    /** The command sees none of the developer's {@code FLOTILLA_*} variables but the log filter. */
    private ProcessBuilder builder() {
        var builder = new ProcessBuilder(line);
        builder.environment().keySet().removeIf(name -> name.startsWith("FLOTILLA_") && !name.equals("FLOTILLA_LOG"));
        builder.environment().put("NO_COLOR", "1");
        return builder;
    }
}
