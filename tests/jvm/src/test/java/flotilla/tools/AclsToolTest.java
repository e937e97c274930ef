package flotilla.tools;

import static flotilla.harness.Waiting.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import flotilla.harness.Cluster;
import org.apache.kafka.common.errors.TopicAuthorizationException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class AclsToolTest {
    @RegisterExtension
    static final Cluster CLUSTER = Cluster.withTls();

    @Test
    void kafkaAclsGrantsListsAndRevokes() throws Exception {
        var topic = CLUSTER.topic("orders", 1);
        CLUSTER.cli("user create shop").args("--out", CLUSTER.file("shop")).output();
        var shop = CLUSTER.clients().as(CLUSTER.file("shop"));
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

    private static String acls(String words) throws Exception {
        var properties = CLUSTER.adminCredentials().resolve("client.properties");
        return Tool.ACLS.on(CLUSTER, words).args("--command-config", properties).output();
    }
}
