package flotilla.tools;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import flotilla.harness.Cluster;
import flotilla.harness.Slow;
import org.apache.kafka.common.errors.TopicAuthorizationException;
import org.apache.kafka.common.errors.TransactionalIdAuthorizationException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

@Slow
class AclsToolTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.withTls();

    @Test
    void kafkaAclsGrantsListsAndRevokes() throws Exception {
        var topic = CLUSTER.topic("orders", 1);
        var shop = CLUSTER.newUser("shop");
        var acl = "--allow-principal User:shop --operation Write --topic orders";

        acls("--add " + acl);
        eventually(() -> shop.producer().send(topic.record(0, "tea")).get());
        assertThat(acls("--list --topic orders")).isEqualToIgnoringWhitespace("""
                Current ACLs for resource `ResourcePattern(resourceType=TOPIC, name=orders, patternType=LITERAL)`:
                    (principal=User:shop, host=*, operation=WRITE, permissionType=ALLOW)
                """);

        acls("--remove --force " + acl);
        eventually(() -> assertThatThrownBy(
                        () -> shop.producer().send(topic.record(0, "more tea")).get())
                .hasCauseInstanceOf(TopicAuthorizationException.class));
    }

    @Test
    void kafkaAclsGrantsATransactionalId() throws Exception {
        var topic = CLUSTER.topic("payments", 1);
        var bank = CLUSTER.newUser("bank");

        acls("--add --allow-principal User:bank --operation Write --topic payments --transactional-id teller");

        var producer = bank.transactionalProducer("teller");
        producer.beginTransaction();
        producer.send(topic.record(0, "paid")).get();
        producer.commitTransaction();
        assertThat(topic.committedValues()).containsExactly("paid");
        assertThatThrownBy(() -> bank.transactionalProducer("manager"))
                .isInstanceOf(TransactionalIdAuthorizationException.class);
    }

    private static String acls(String words) throws Exception {
        var properties = CLUSTER.adminCredentials().resolve("client.properties");
        return Tool.ACLS.on(CLUSTER, words).args("--command-config", properties).output();
    }
}
