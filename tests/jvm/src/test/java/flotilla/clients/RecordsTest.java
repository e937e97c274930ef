package flotilla.clients;

import static flotilla.harness.Values.numbered;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import flotilla.harness.BothClients;
import flotilla.harness.Cluster;
import flotilla.harness.Topic;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.errors.RecordTooLargeException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@BothClients
class RecordsTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.plain();

    @ParameterizedTest
    @ValueSource(strings = {"none", "gzip", "snappy", "lz4", "zstd"})
    void aCodecIsStoredAsSentAndReadBack(String codec) throws Exception {
        var topic = CLUSTER.topic("codec-" + codec, 1);
        var values = numbered("x".repeat(1_000), 0, 100);

        try (var producer = CLUSTER.clients().with("compression.type", codec).producer()) {
            values.forEach(value -> producer.send(topic.record(0, value)));
        }

        assertThat(topic.committedValues()).isEqualTo(values);
        assertThat(storedBytes(topic) < 100_000).as("whether it is compressed").isEqualTo(!codec.equals("none"));
    }

    @Test
    void keysHeadersTimestampsAndTombstonesAreKept() throws Exception {
        var topic = CLUSTER.topic("fields", 1);
        var full = new ProducerRecord<>(topic.name(), 0, 1_000L, "tea", "green");
        full.headers().add("origin", "Uji".getBytes(UTF_8)).add("empty", null);
        var tombstone = new ProducerRecord<String, String>(topic.name(), 0, 2_000L, "tea", null);

        topic.write(List.of(full, tombstone));

        var read = topic.committed();
        assertThat(read)
                .extracting(
                        ConsumerRecord::offset, ConsumerRecord::timestamp, ConsumerRecord::key, ConsumerRecord::value)
                .containsExactly(tuple(0L, 1_000L, "tea", "green"), tuple(1L, 2_000L, "tea", null));
        assertThat(read.get(0).headers()).containsExactlyElementsOf(full.headers());
    }

    @Test
    void aConsumerFindsAnOffsetByTime() throws Exception {
        var topic = CLUSTER.topic("times", 1);
        var partition = topic.partition(0);
        topic.write(List.of(
                new ProducerRecord<>(topic.name(), 0, 1_000L, "tea", "early"),
                new ProducerRecord<>(topic.name(), 0, 2_000L, "tea", "late")));

        var consumer = CLUSTER.clients().consumer();

        assertThat(consumer.offsetsForTimes(Map.of(partition, 1_500L))
                        .get(partition)
                        .offset())
                .isEqualTo(1);
        assertThat(consumer.offsetsForTimes(Map.of(partition, 2_500L)).get(partition))
                .isNull();
    }

    @Test
    void aRecordThatIsTooLargeIsRefusedAndTheProducerGoesOn() throws Exception {
        var topic = CLUSTER.topic("sizes", 1);
        var producer = CLUSTER.clients().with("max.request.size", 4 << 20).producer();

        var large = producer.send(topic.record(0, "x".repeat(2 << 20)));
        assertThatThrownBy(large::get).hasCauseInstanceOf(RecordTooLargeException.class);
        producer.send(topic.record(0, "small")).get();

        assertThat(topic.committedValues()).containsExactly("small");
    }

    @Test
    void anIdempotentProducerStoresEachRecordOnceThroughItsLeadersDeath() throws Exception {
        var topic = CLUSTER.topic("failover", 1);
        var leader = topic.leaderOf(0);
        var producer = CLUSTER.clients().with("batch.size", 256).producer();
        var values = numbered("record", 0, 3_000);

        var sent = new ArrayList<Future<RecordMetadata>>();
        values.subList(0, 2_000).forEach(value -> sent.add(producer.send(topic.record(0, value))));
        sent.get(100).get();
        CLUSTER.kill(leader);
        values.subList(2_000, 3_000).forEach(value -> sent.add(producer.send(topic.record(0, value))));

        for (int offset = 0; offset < values.size(); offset++) {
            assertThat(sent.get(offset).get().offset()).isEqualTo(offset);
        }
        assertThat(topic.committedValues()).isEqualTo(values);
    }

    private static long storedBytes(Topic topic) throws Exception {
        var leader = topic.leaderOf(0);
        var folders = CLUSTER.admin()
                .describeLogDirs(List.of(leader))
                .allDescriptions()
                .get()
                .get(leader);
        return folders.values()
                .iterator()
                .next()
                .replicaInfos()
                .get(topic.partition(0))
                .size();
    }
}
