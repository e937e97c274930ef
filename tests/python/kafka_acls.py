"""Manages the ACLs of the user ann, as an admin of the tenant acme who lives in acme/a/b.

kafka_acls.py BOOTSTRAP CREDENTIALS
"""

import sys
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AclBinding, AclBindingFilter, AdminClient

lines = (Path(sys.argv[2]) / "librdkafka.properties").read_text().splitlines()
settings = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
admin = AdminClient({"bootstrap.servers": sys.argv[1], **settings})


def acl(operation, name="orders", kind="TOPIC", pattern="LITERAL", user="User:ann", host="*", permission="ALLOW"):
    return AclBinding(kind, name, pattern, user, host, operation, permission)


def matching(name=None, pattern="ANY", user="User:ann", operation="ANY"):
    return AclBindingFilter("ANY", name, pattern, user, None, operation, "ANY")


def described(wanted):
    return set(admin.describe_acls(wanted).result())


def assert_refused(binding, code, cause):
    try:
        admin.create_acls([binding])[binding].result()
    except KafkaException as refusal:
        error = refusal.args[0]
        assert error.code() == code and cause in error.str(), error
    else:
        raise AssertionError(f"{binding} was created")


orders, shop = acl("READ"), acl("WRITE", "acme/shop/", pattern="PREFIXED")
groups = acl("ALL", "app-", "GROUP", "PREFIXED")
# Describe comes first, and is part of Read.
for created in admin.create_acls([acl("DESCRIBE"), orders, shop, groups]).values():
    created.result()

assert described(matching()) == {orders, shop, groups}
assert described(matching("acme/a/b/orders", "LITERAL")) == {orders}
assert described(matching("acme/shop/cart/items", "MATCH")) == {shop}
assert described(matching(user="User:boss")) == {
    acl("ALL", "acme/", kind, "PREFIXED", "User:boss") for kind in ("TOPIC", "GROUP", "TRANSACTIONAL_ID")
}

assert_refused(acl("READ", permission="DENY"), KafkaError.INVALID_REQUEST, "no Deny")
assert_refused(acl("READ", host="10.0.0.1"), KafkaError.INVALID_REQUEST, "every host")
assert_refused(acl("DELETE"), KafkaError.INVALID_REQUEST, "grant All")
assert_refused(acl("DESCRIBE", "other"), KafkaError.INVALID_REQUEST, "not this operation alone")
assert_refused(acl("READ", user="User:bob"), KafkaError.POLICY_VIOLATION, "user bob does not exist")
assert_refused(acl("READ", "*"), KafkaError.CLUSTER_AUTHORIZATION_FAILED, "denied")
assert_refused(acl("READ", "default/a/b/c"), KafkaError.CLUSTER_AUTHORIZATION_FAILED, "denied")

(deleted,) = admin.delete_acls([matching(operation="WRITE")]).values()
assert deleted.result() == [shop]

# `kafka-acls.sh --producer --transactional-id` sends these two.
use, describe = (acl(operation, "pay-", "TRANSACTIONAL_ID", "PREFIXED") for operation in ("WRITE", "DESCRIBE"))
slashed = acl("WRITE", "jobs/1", "TRANSACTIONAL_ID")
for created in admin.create_acls([use, describe, slashed]).values():
    created.result()

assert described(matching("pay-7", "MATCH")) == {use, describe}
assert described(matching("acme/a/b/jobs/1", "LITERAL")) == {slashed}
assert_refused(acl("READ", "pay-1", "TRANSACTIONAL_ID"), KafkaError.INVALID_REQUEST, "Describe, Write or All")
assert_refused(acl("WRITE", "*", "TRANSACTIONAL_ID"), KafkaError.CLUSTER_AUTHORIZATION_FAILED, "denied")

(deleted,) = admin.delete_acls([matching("pay-", "PREFIXED", operation="WRITE")]).values()
assert deleted.result() == [use]
