package flotilla.streams;

import static flotilla.harness.Waiting.eventually;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import flotilla.harness.Cluster;
import flotilla.harness.Command;
import flotilla.harness.Program;
import flotilla.harness.Topic;
import java.io.IOException;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Runs and feeds {@link SalesApplication}, and works out what it must write. */
final class Sales {
    private static final List<String> PRODUCTS = List.of("tea", "jam", "oil", "rye", "cod");
    private static final int WINDOWS = 3;

    private final long firstWindow =
            Instant.now().truncatedTo(ChronoUnit.MINUTES).toEpochMilli();
    private final Map<String, List<String>> expectedCounts = new HashMap<>();
    private final Map<String, List<String>> expectedSales = new HashMap<>();
    private final Cluster cluster;
    private final String id;
    private final Topic orders;
    private final Topic payments;
    private final Topic counts;
    private final Topic sales;
    private int instances;
    private int ordered;
    private int paid;

    Sales(Cluster cluster, String id) throws Exception {
        this.cluster = cluster;
        this.id = id;
        orders = cluster.topic(id + "-orders", 2);
        payments = cluster.topic(id + "-payments", 2);
        counts = cluster.topic(id + "-counts", 2);
        sales = cluster.topic(id + "-sales", 2);
    }

    /** Starts an instance with an empty state folder, so that whatever it knows comes from the changelogs. */
    Program startInstance() throws IOException {
        var name = id + "-" + ++instances;
        var command = Command.java(SalesApplication.class.getName());
        return cluster.start(name, command.args(cluster.bootstrapServers(), id, cluster.file(name)));
    }

    /** Waits until this many instances have work. */
    void awaitInstances(int count) {
        eventually(() -> assertThat(cluster.group(id).members())
                .hasSize(count)
                .noneMatch(member -> member.assignment().topicPartitions().isEmpty()));
    }

    /** Pays for every earlier order, and places more. So each join needs state from the round before. */
    void trade(int newOrders) throws Exception {
        var newPayments = new ArrayList<ProducerRecord<String, String>>();
        for (; paid < ordered; paid++) {
            newPayments.add(record(payments, paid, "$" + paid));
            expectedSales.put(key(paid), List.of(product(paid) + " for $" + paid));
        }
        var placed = new ArrayList<ProducerRecord<String, String>>();
        for (; placed.size() < newOrders; ordered++) {
            placed.add(record(orders, ordered, product(ordered)));
            var updates =
                    expectedCounts.computeIfAbsent(product(ordered) + " at " + time(ordered), key -> new ArrayList<>());
            updates.add(String.valueOf(updates.size() + 1));
        }
        payments.write(newPayments);
        orders.write(placed);
    }

    /** Trades, and returns as soon as the application has output, which it most likely has yet to commit. */
    void tradeUntilBusy(int newOrders) throws Exception {
        var before = List.of(counts.endOffsets(), sales.endOffsets());
        trade(newOrders);
        eventually(() ->
                assertThat(List.of(counts.endOffsets(), sales.endOffsets())).isNotEqualTo(before));
    }

    /** Waits for all of the output. Each count must have risen one by one, and each sale must be there once. */
    void assertExact() throws Exception {
        orders.awaitConsumedBy(id);
        payments.awaitConsumedBy(id);
        counts.awaitCommitted(ordered);
        assertThat(valuesByKey(counts)).isEqualTo(expectedCounts);
        assertThat(valuesByKey(sales)).isEqualTo(expectedSales);
    }

    private ProducerRecord<String, String> record(Topic topic, int order, String value) {
        return new ProducerRecord<>(topic.name(), null, time(order), key(order), value);
    }

    private long time(int order) {
        return firstWindow + order % WINDOWS * SalesApplication.WINDOW.toMillis();
    }

    private static String key(int order) {
        return "order " + order;
    }

    private static String product(int order) {
        return PRODUCTS.get(order % PRODUCTS.size());
    }

    private static Map<String, List<String>> valuesByKey(Topic topic) throws Exception {
        return topic.committed().stream()
                .collect(groupingBy(ConsumerRecord::key, mapping(ConsumerRecord::value, toList())));
    }
}
