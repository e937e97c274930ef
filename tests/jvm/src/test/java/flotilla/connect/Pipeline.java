package flotilla.connect;

import static flotilla.harness.Values.numbered;
import static flotilla.harness.Waiting.eventually;
import static java.nio.file.StandardOpenOption.APPEND;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.Cluster;
import flotilla.harness.Topic;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Copies the lines of one file to a topic and on to another file. */
final class Pipeline {
    private final Topic topic;
    private final Path input;
    private final Path output;
    private int lines;

    Pipeline(Cluster cluster, String name) throws Exception {
        topic = cluster.topic(name, 1);
        // The source watches its file's folder, so nothing else may change there.
        input = Files.createFile(Files.createDirectory(cluster.file(name)).resolve("input"));
        output = Files.createFile(cluster.file(name + "-output"));
    }

    /** Each of the source's transactions spans several polls, so that one is nearly always open while it copies. */
    void createConnectors(Worker worker) {
        worker.awaitReady();
        worker.create(topic.name() + "-source", """
                {"connector.class": "flotilla.connect.LineSource", "file": "%s", "topic": "%s",
                 "exactly.once.support": "required", "transaction.boundary": "interval"}
                """.formatted(input, topic.name()));
        worker.create(topic.name() + "-sink", """
                {"connector.class": "flotilla.connect.LineSink", "file": "%s", "topics": "%s"}
                """.formatted(output, topic.name()));
    }

    int leader() throws Exception {
        return topic.leaderOf(0);
    }

    void append(int count) throws IOException {
        Files.write(input, numbered("line", lines, lines + count), APPEND);
        lines += count;
    }

    /** Appends lines, and returns as soon as the source has begun to copy them. */
    void appendUntilBusy(int count) throws Exception {
        var before = topic.endOffsets();
        append(count);
        eventually(() -> assertThat(topic.endOffsets()).isNotEqualTo(before));
    }

    /** Waits for every line. The topic must have each once. A sink may repeat those that it had yet to commit. */
    void assertCopied() throws Exception {
        var expected = numbered("line", 0, lines);
        topic.awaitCommitted(lines);
        assertThat(topic.committedValues()).isEqualTo(expected);
        eventually(() -> assertThat(sunk().stream().distinct().toList()).isEqualTo(expected));
    }

    List<String> sunk() throws IOException {
        return Files.readAllLines(output);
    }
}
