"""The compose network: a bridge, a network namespace for each container, and a hosts file in place of DNS."""

import subprocess
from pathlib import Path

from . import STATE

HOSTS = STATE / "hosts"
# These addresses are reserved for documentation. No namespace has a route to any others.
SUBNET = "192.0.2"


def create() -> None:
    ip("link add name compose up type bridge", f"address add {SUBNET}.1/24 dev compose")
    HOSTS.write_text("127.0.0.1 localhost\n")


def connect(name: str) -> None:
    """Gives a container its namespace and address, which it then keeps even while it is stopped."""
    if namespace(name).exists():
        return
    number = len(HOSTS.read_text().splitlines()) + 1
    ip(f"netns add {name}", f"link add name veth{number} up master compose type veth peer name eth0 netns {name}")
    ip("link set lo up", "link set eth0 up", f"address add {SUBNET}.{number}/24 dev eth0", inside=name)
    with HOSTS.open("a") as hosts:
        print(f"{SUBNET}.{number} {name} {hostname(name)}", file=hosts)


def hostname(name: str) -> str:
    """As under Docker, a container's own host name is not the name of its service."""
    return f"container-{name}"


def enter(name: str) -> list[str]:
    """Returns the start of a command that runs in a container's network namespace."""
    return ["nsenter", f"--net={namespace(name)}"]


def proxy(host: str, published: int, name: str, target: int) -> list[str]:
    """Returns a command that publishes a container's port, as docker-proxy does."""
    address = next(line.split()[0] for line in HOSTS.read_text().splitlines() if line.split()[1] == name)
    return ["socat", f"TCP4-LISTEN:{published},bind={host},reuseaddr,fork,nodelay", f"TCP4:{address}:{target},nodelay"]


def namespace(name: str) -> Path:
    return Path("/run/netns", name)


def ip(*commands: str, inside: str | None = None) -> None:
    prefix = enter(inside) if inside else []
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
