import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.IntStream;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Producers that each commit one transaction after another, with the Java client's defaults. It prints a line for each
 * transaction, with the nanoseconds that it took in all and those that its commit took.
 */
record Transactions(String bootstrap, String topic, int recordBytes, int recordsInEach, Duration duration) {
    public static void main(String[] arguments) throws Exception {
        int[] numbers = IntStream.range(2, 6)
                .map(index -> Integer.parseInt(arguments[index]))
                .toArray();
        var load = new Transactions(arguments[0], arguments[1], numbers[0], numbers[1], Duration.ofMillis(numbers[2]));
        List<Callable<List<String>>> producers = IntStream.range(0, numbers[3])
                .<Callable<List<String>>>mapToObj(number -> () -> load.produce(number))
                .toList();
        ExecutorService threads = Executors.newCachedThreadPool();
        try {
            for (Future<List<String>> producer : threads.invokeAll(producers)) {
                producer.get().forEach(System.out::println);
            }
        } finally {
            threads.shutdown();
        }
    }

    private List<String> produce(int number) {
        Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, "transactional.id", topic + "-" + number);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.initTransactions();
            // The first round only makes the connections, and gets the client compiled.
            commitForTheDuration(producer);
            return commitForTheDuration(producer);
        }
    }

    private List<String> commitForTheDuration(KafkaProducer<byte[], byte[]> producer) {
        int partitions = producer.partitionsFor(topic).size();
        byte[] value = new byte[recordBytes];
        ThreadLocalRandom.current().nextBytes(value);
        List<String> lines = new ArrayList<>();
        long end = System.nanoTime() + duration.toNanos();
        do {
            long begun = System.nanoTime();
            producer.beginTransaction();
            int first = ThreadLocalRandom.current().nextInt(partitions);
            for (int record = 0; record < recordsInEach; record++) {
                producer.send(new ProducerRecord<>(topic, (first + record) % partitions, null, value));
            }
            producer.flush();
            long written = System.nanoTime();
            producer.commitTransaction();
            long committed = System.nanoTime();
            lines.add((committed - begun) + " " + (committed - written));
        } while (System.nanoTime() < end);
        return lines;
    }
}
