"""What a container is, and the bubblewrap command that runs one."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from . import STATE, network

# Every container has these files as its root, under the host's programs and libraries.
ROOT = STATE / "root"
FROM_HOST = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    read_only: bool


@dataclass(frozen=True)
class Port:
    host: str
    published: int
    target: int


@dataclass(frozen=True)
class Container:
    """An image is one of these too. It holds the defaults that a service then replaces."""

    entrypoint: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=lambda: {"PATH": DEFAULT_PATH})
    user: str = "0"
    health_check: list[str] = field(default_factory=list)
    mounts: list[Mount] = field(default_factory=list)
    ports: list[Port] = field(default_factory=list)
    # The container's name on the compose network. Without one it has only loopback.
    network_name: str | None = None
    read_only: bool = False
    dropped_capabilities: list[str] = field(default_factory=list)
    stop_grace_seconds: float = 10

    def run(self) -> int:
        """Runs in the foreground, and returns the exit status."""
        return subprocess.run(self.command_line()).returncode

    def command_line(self, *bwrap_options: str) -> list[str]:
        sandbox = ["bwrap", "--unshare-pid", "--as-pid-1", "--unshare-uts", "--cap-add", "ALL", *bwrap_options]
        if name := self.network_name:
            sandbox = [*network.enter(name), *sandbox, "--hostname", network.hostname(name)]
        else:
            sandbox.append("--unshare-net")
        sandbox.append("--clearenv")
        for variable, value in self.environment.items():
            sandbox += ["--setenv", variable, value]
        return [*sandbox, *self.file_system(), *self.become_user(), *self.entrypoint, *self.command]

    def file_system(self) -> list[str]:
        options = ["--bind", str(ROOT), "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
        for path in FROM_HOST:
            options += ["--ro-bind-try", path, path]
        local = Mount(ROOT / "usr/local", "/usr/local", self.read_only)
        for mount in [local, Mount(network.HOSTS, "/etc/hosts", read_only=True), *self.mounts]:
            # Left to itself, bubblewrap would make missing folders that only root may enter.
            options += ["--dir", str(Path(mount.target).parent)]
            options += ["--ro-bind" if mount.read_only else "--bind", str(mount.source), mount.target]
        return [*options, "--remount-ro", "/"] if self.read_only else options

    def become_user(self) -> list[str]:
        user, _, group = self.user.partition(":")
        command = ["/usr/bin/setpriv", f"--reuid={user}", f"--regid={group or 0}", "--clear-groups", "--inh-caps=-all"]
        return command + [f"--bounding-set=-{capability.lower()}" for capability in self.dropped_capabilities]
