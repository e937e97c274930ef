package flotilla.harness;

import static flotilla.harness.Waiting.eventually;
import static java.util.stream.Collectors.toMap;
import static org.apache.kafka.common.IsolationLevel.READ_COMMITTED;
import static org.apache.kafka.common.IsolationLevel.READ_UNCOMMITTED;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;

/** Fills one topic, and shows what it holds. */
public final class Topic {
    public static final Duration POLL = Duration.ofMillis(50);

    private final String name;
    private final Clients clients;
    private final Admin admin;

    Topic(String name, Clients clients, Admin admin) {
        this.name = name;
        this.clients = clients;
        this.admin = admin;
    }

    public String name() {
        return name;
    }

    public TopicDescription describe() throws Exception {
        return admin.describeTopics(List.of(name)).allTopicNames().get().get(name);
    }

    public TopicPartition partition(int number) {
        return new TopicPartition(name, number);
    }

    public List<TopicPartition> partitions() throws Exception {
        return describe().partitions().stream()
                .map(info -> partition(info.partition()))
                .toList();
    }

    public int leaderOf(int partition) throws Exception {
        return describe().partitions().get(partition).leader().id();
    }

    public ProducerRecord<String, String> record(int partition, String value) {
        return new ProducerRecord<>(name, partition, null, value);
    }

    /** Stores values in a partition, outside any transaction. */
    public void write(int partition, String... values) throws Exception {
        write(Stream.of(values).map(value -> record(partition, value)).toList());
    }

    public void write(List<ProducerRecord<String, String>> records) throws Exception {
        try (var producer = clients.producer()) {
            for (var sent : records.stream().map(producer::send).toList()) {
                sent.get();
            }
        }
    }

    /** Each partition's high watermark. */
    public Map<TopicPartition, Long> endOffsets() throws Exception {
        return latestOffsets(READ_UNCOMMITTED);
    }

    /** Each partition's last stable offset, where its oldest open transaction begins. */
    public Map<TopicPartition, Long> stableOffsets() throws Exception {
        return latestOffsets(READ_COMMITTED);
    }

    /** Every record, including those of open and aborted transactions. */
    public List<ConsumerRecord<String, String>> uncommitted() throws Exception {
        return readToEnd("read_uncommitted");
    }

    /** The committed records. It waits for the transactions that are open to end. */
    public List<ConsumerRecord<String, String>> committed() throws Exception {
        return readToEnd("read_committed");
    }

    public List<String> committedValues() throws Exception {
        return committed().stream().map(ConsumerRecord::value).toList();
    }

    /** Waits until at least this many records are committed. */
    public void awaitCommitted(int count) throws Exception {
        var records = new ArrayList<ConsumerRecord<String, String>>();
        try (var reader = reader("read_committed")) {
            eventually(() -> {
                reader.poll(POLL).forEach(records::add);
                assertThat(records.size())
                        .as("the committed records of %s", name)
                        .isGreaterThanOrEqualTo(count);
            });
        }
    }

    /** What a group has committed in this topic. */
    public Map<TopicPartition, Long> offsetsOf(String group) throws Exception {
        var offsets = new HashMap<TopicPartition, Long>();
        var commits = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata();
        commits.get().forEach((partition, commit) -> {
            if (commit != null && partition.topic().equals(name)) {
                offsets.put(partition, commit.offset());
            }
        });
        return offsets;
    }

    /** Waits until a group has committed the end of every partition that has records. */
    public void awaitConsumedBy(String group) throws Exception {
        var ends = endOffsets();
        ends.values().removeIf(end -> end == 0);
        eventually(() ->
                assertThat(offsetsOf(group)).as("the offsets of %s", group).containsAllEntriesOf(ends));
    }

    private Map<TopicPartition, Long> latestOffsets(IsolationLevel isolation) throws Exception {
        var latest = partitions().stream().collect(toMap(partition -> partition, partition -> OffsetSpec.latest()));
        var answer = admin.listOffsets(latest, new ListOffsetsOptions(isolation));
        var offsets = new HashMap<TopicPartition, Long>();
        answer.all().get().forEach((partition, found) -> offsets.put(partition, found.offset()));
        return offsets;
    }

    private List<ConsumerRecord<String, String>> readToEnd(String isolation) throws Exception {
        var ends = endOffsets();
        var records = new ArrayList<ConsumerRecord<String, String>>();
        try (var reader = reader(isolation)) {
            eventually(() -> {
                reader.poll(POLL).forEach(records::add);
                ends.forEach((partition, end) -> assertThat(reader.position(partition))
                        .as("the position in %s", partition)
                        .isGreaterThanOrEqualTo(end));
            });
        }
        return records;
    }

    private Consumer<String, String> reader(String isolation) throws Exception {
        var reader = clients.with("isolation.level", isolation)
                .with("max.poll.records", 100_000)
                .consumer();
        reader.assign(partitions());
        return reader;
    }
}
