package flotilla.connect;

import static java.nio.file.StandardWatchEventKinds.ENTRY_MODIFY;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.apache.kafka.connect.data.Schema.STRING_SCHEMA;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Copies the lines of {@code file} to {@code topic}. Only the offset that Connect keeps tells it where to go on. */
public final class LineSourceTask extends SourceTask {
    /** So few that a fault finds the task in the middle of the file. */
    private static final int LINES_PER_POLL = 50;

    private static final Map<String, String> SOURCE_PARTITION = Map.of("file", "input");

    private Path file;
    private String topic;
    private int copied;

    @Override
    public String version() {
        return "1";
    }

    @Override
    public void start(Map<String, String> settings) {
        file = Path.of(settings.get("file"));
        topic = settings.get("topic");
        var offset = context.offsetStorageReader().offset(SOURCE_PARTITION);
        copied = offset == null ? 0 : ((Number) offset.get("copied")).intValue();
    }

    @Override
    public List<SourceRecord> poll() throws InterruptedException {
        var lines = readAfterChange();
        var records = new ArrayList<SourceRecord>();
        while (copied < lines.size() && records.size() < LINES_PER_POLL) {
            var line = lines.get(copied++);
            records.add(new SourceRecord(SOURCE_PARTITION, Map.of("copied", copied), topic, STRING_SCHEMA, line));
        }
        return records.isEmpty() ? null : records;
    }

    @Override
    public void stop() {}

    /** The file's complete lines, after a change or a tenth of a second. That sets the task's pace. */
    private List<String> readAfterChange() throws InterruptedException {
        try (var changes = file.getFileSystem().newWatchService()) {
            file.getParent().register(changes, ENTRY_MODIFY);
            changes.poll(100, MILLISECONDS);
            var text = Files.readString(file);
            return text.substring(0, text.lastIndexOf('\n') + 1).lines().toList();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
