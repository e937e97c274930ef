package flotilla.clients;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import flotilla.harness.BothClients;
import flotilla.harness.Clients;
import flotilla.harness.Cluster;
import java.util.Set;
import org.apache.kafka.common.errors.GroupAuthorizationException;
import org.apache.kafka.common.errors.SslAuthenticationException;
import org.apache.kafka.common.errors.TopicAuthorizationException;
import org.apache.kafka.common.errors.TransactionalIdAuthorizationException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Each client is given its user's {@code client.properties}, and nothing else about TLS. */
@BothClients
class TlsTest {
    private static final String HOME = "default/default/default/";

    @RegisterExtension
    static final Cluster CLUSTER = Cluster.withTls();

    @ParameterizedTest
    @ValueSource(strings = {"TLSv1.2", "TLSv1.3"})
    void aUserWritesAndReadsWhatItIsGranted(String protocol) throws Exception {
        var name = protocol.replace('.', '-');
        var topic = CLUSTER.topic(name, 1);
        var user = user(name, "read,write --topic " + HOME + name + " --group " + HOME + name)
                .with("ssl.enabled.protocols", protocol)
                .with("ssl.protocol", protocol);

        user.producer().send(topic.record(0, "tea")).get();

        var member = new Member(user.with("group.id", name), topic);
        Member.pollUntil(() -> assertThat(member.values).containsExactly("tea"), member);
    }

    @Test
    void aUserIsDeniedTheRest() throws Exception {
        var topic = CLUSTER.topic("ledger", 1);
        var reader = user("reader", "read --topic " + HOME + "ledger");

        assertThatThrownBy(
                        () -> reader.producer().send(topic.record(0, "forged")).get())
                .hasCauseInstanceOf(TopicAuthorizationException.class);
        assertThatThrownBy(() -> reader.with("group.id", "audit").consumer().committed(Set.of(topic.partition(0))))
                .isInstanceOf(GroupAuthorizationException.class);
        assertThat(topic.uncommitted()).isEmpty();
    }

    @Test
    void aRevokedUserFailsTheHandshake() throws Exception {
        var user = user("leaver", "read --cluster");
        user.admin().describeCluster().nodes().get();

        CLUSTER.cli("user revoke leaver").output();

        eventually(() -> assertThatThrownBy(user.admin().describeCluster().nodes()::get)
                .hasCauseInstanceOf(SslAuthenticationException.class));
    }

    @Test
    void aUserWithRightsOnItsTenantCommitsATransaction() throws Exception {
        var topic = CLUSTER.topic("payments", 1);
        var producer = user("payer", "write --tenant default").transactionalProducer("payer");

        producer.beginTransaction();
        producer.send(topic.record(0, "paid")).get();
        producer.commitTransaction();

        assertThat(topic.committedValues()).containsExactly("paid");
    }

    @Test
    void aUserThatOnlyReadsGetsNoTransactionalId() throws Exception {
        CLUSTER.topic("news", 1);
        var user = user("onlooker", "read --topic " + HOME + "news");

        assertThatThrownBy(() -> user.transactionalProducer("onlooker"))
                .isInstanceOf(TransactionalIdAuthorizationException.class);
    }

    private static Clients user(String name, String grant) throws Exception {
        var user = CLUSTER.newUser(name);
        CLUSTER.cli("acl grant " + name + " " + grant).output();
        return user;
    }
}
