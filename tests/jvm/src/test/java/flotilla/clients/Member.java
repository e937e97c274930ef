package flotilla.clients;

import static flotilla.harness.Waiting.eventually;

import flotilla.harness.Clients;
import flotilla.harness.Topic;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.common.TopicPartition;

/** A member of a consumer group, which notes what it reads and what is taken from it. It commits by itself. */
final class Member implements ConsumerRebalanceListener {
    final List<String> values = new ArrayList<>();

    /** How many partitions each rebalance took away, of those that took any. */
    final List<Integer> revocations = new ArrayList<>();

    private final Consumer<String, String> consumer;

    Member(Clients group, Topic topic) {
        consumer = group.consumer();
        consumer.subscribe(List.of(topic.name()), this);
    }

    /** Polls the members in turn, until the assertion holds. */
    static void pollUntil(Runnable assertion, Member... members) {
        eventually(() -> {
            for (var member : members) {
                member.consumer.poll(Topic.POLL).forEach(record -> member.values.add(record.value()));
            }
            assertion.run();
        });
    }

    Set<TopicPartition> partitions() {
        return consumer.assignment();
    }

    void commit() {
        consumer.commitSync();
    }

    void leave() {
        consumer.close();
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        if (!partitions.isEmpty()) {
            revocations.add(partitions.size());
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {}
}
