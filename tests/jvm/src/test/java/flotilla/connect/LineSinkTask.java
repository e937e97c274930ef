package flotilla.connect;

import static java.nio.file.StandardOpenOption.APPEND;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.Map;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/** Appends each record's value to {@code file}, as a line. */
public final class LineSinkTask extends SinkTask {
    private Path file;

    @Override
    public String version() {
        return "1";
    }

    @Override
    public void start(Map<String, String> settings) {
        file = Path.of(settings.get("file"));
    }

    @Override
    public void put(Collection<SinkRecord> records) {
        try {
            for (var record : records) {
                Files.writeString(file, record.value() + "\n", APPEND);
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    @Override
    public void stop() {}
}
