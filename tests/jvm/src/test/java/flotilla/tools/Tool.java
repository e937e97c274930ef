package flotilla.tools;

import flotilla.harness.Cluster;
import flotilla.harness.Command;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The scripts in Kafka's {@code bin} folder. Each of them only starts a main class, and so do these. */
enum Tool {
    ACLS("AclCommand"),
    CONFIGS("ConfigCommand"),
    CONSOLE_CONSUMER("consumer.ConsoleConsumer"),
    CONSOLE_PRODUCER("ConsoleProducer"),
    CONSUMER_GROUPS("consumer.group.ConsumerGroupCommand"),
    CONSUMER_PERF_TEST("ConsumerPerformance"),
    PRODUCER_PERF_TEST("ProducerPerformance"),
    TOPICS("TopicCommand"),
    TRANSACTIONS("TransactionsCommand");

    private final String mainClass;

    Tool(String name) {
        mainClass = "org.apache.kafka.tools." + name;
    }

    Command on(Cluster cluster, String words) {
        return Command.java(mainClass)
                .args("--bootstrap-server", cluster.bootstrapServers())
                .words(words);
    }

    /** The rows of a table that a tool printed, each by the names of its columns. No cell may hold a space. */
    static List<Map<String, String>> rows(String table) {
        var lines =
                table.strip().lines().map(line -> line.strip().split("\\s+")).toList();
        var rows = new ArrayList<Map<String, String>>();
        for (var cells : lines.stream().skip(1).toList()) {
            var row = new HashMap<String, String>();
            for (int column = 0; column < cells.length; column++) {
                row.put(lines.get(0)[column], cells[column]);
            }
            rows.add(row);
        }
        return rows;
    }
}
