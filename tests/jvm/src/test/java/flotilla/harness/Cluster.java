package flotilla.harness;

import static flotilla.harness.Waiting.PATIENCE;
import static flotilla.harness.Waiting.eventually;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ConsumerGroupDescription;
import org.apache.kafka.clients.admin.NewTopic;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Three {@code flotilla serve} processes, which the tests of one class share. Each test finds all three running. */
public final class Cluster extends Fixture {
    public static final List<Integer> NODES = List.of(1, 2, 3);

    private static final int CLIENT_PORTS = 21_100;
    private static final int PEER_PORTS = 21_200;

    private final boolean tls;
    private final Map<Integer, Program> nodes = new HashMap<>();
    private boolean degraded;
    private Clients clients;
    private Admin admin;

    private Cluster(boolean tls) {
        this.tls = tls;
    }

    public static Cluster plain() {
        return new Cluster(false);
    }

    public static Cluster withTls() {
        return new Cluster(true);
    }

    public String bootstrapServers() {
        return NODES.stream().map(this::address).collect(joining(","));
    }

    /** Where a node listens for clients. */
    public int port(int node) {
        return CLIENT_PORTS + node;
    }

    /** Makes clients that have every right. */
    public Clients clients() {
        return clients;
    }

    public Admin admin() {
        return admin;
    }

    /** Creates a topic with three replicas. */
    public Topic topic(String name, int partitions) throws Exception {
        admin.createTopics(List.of(new NewTopic(name, partitions, (short) 3)))
                .all()
                .get();
        return existingTopic(name);
    }

    /** Waits for a topic that some other program creates. */
    public Topic existingTopic(String name) {
        var topic = new Topic(name, clients, admin);
        eventually(topic::describe);
        return topic;
    }

    public ConsumerGroupDescription group(String id) throws Exception {
        return admin.describeConsumerGroups(List.of(id)).all().get().get(id);
    }

    /** A client command of {@code flotilla}, with every right. */
    public Command cli(String words) {
        var command = Command.flotilla().words(words).args("--bootstrap-server", bootstrapServers());
        return tls ? command.args("--credentials", adminCredentials()) : command;
    }

    /** Creates a user with no rights, and makes clients with its credentials. */
    public Clients newUser(String name) throws Exception {
        cli("user create " + name).args("--out", file(name)).output();
        return clients.as(file(name));
    }

    public Path adminCredentials() {
        return file("tls/admin");
    }

    /** {@code kill -9}. */
    public void kill(int node) {
        degraded = true;
        nodes.get(node).kill();
    }

    /** Starts the nodes that were killed, and waits until every replica is in sync. */
    public void heal() throws Exception {
        for (var node : nodes.values()) {
            node.revive();
        }
        var status = cli("cluster status --wait " + PATIENCE.toSeconds() + "s");
        eventually(() -> assertThat(status.run()).returns(0, Command.Result::status));
        degraded = false;
    }

    @Override
    public void beforeAll(ExtensionContext context) throws Exception {
        super.beforeAll(context);
        if (tls) {
            Command.flotilla()
                    .args("tls", "init", file("tls"), "--host", host())
                    .output();
        }
        for (int node : NODES) {
            nodes.put(node, serve(node));
        }
        heal();
        clients = tls ? new Clients(this).as(adminCredentials()) : new Clients(this);
        admin = clients.admin();
    }

    @Override
    public void beforeEach(ExtensionContext context) throws Exception {
        super.beforeEach(context);
        if (degraded) {
            heal();
        }
    }

    private String address(int node) {
        return host() + ":" + port(node);
    }

    private Program serve(int node) throws IOException {
        var peers = NODES.stream().map(peer -> peer + "=" + host() + ":" + (PEER_PORTS + peer));
        var serve = Command.flotilla()
                .args("serve", "--node-id", node, "--listen", address(node))
                .args("--peers", peers.collect(joining(",")), "--data-dir", file("node-" + node));
        return start("node-" + node, tls ? serve.args("--tls-dir", file("tls/node")) : serve);
    }
}
