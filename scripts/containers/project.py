"""The compose project's images and running containers, which are saved from one command to the next."""

import pickle
import signal
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path

from . import STATE, Failure, image, network, running, services
from .container import Container
from .running import Running
from .services import Json

SAVED = STATE / "project"


@dataclass
class Project:
    images: dict[str, Container] = field(default_factory=dict)
    services: dict[str, Container] = field(default_factory=dict)
    running: dict[str, Running] = field(default_factory=dict)

    @staticmethod
    def load() -> "Project":
        return pickle.loads(SAVED.read_bytes()) if SAVED.exists() else Project()

    def save(self) -> None:
        SAVED.write_bytes(pickle.dumps(self))

    def build(self, config: dict[str, Json], binary: Path) -> None:
        built = [service for service in config.values() if "build" in service]
        if len(built) != 1:
            raise Failure(f"exactly one service must build the image, but {len(built)} do")
        build = built[0]["build"]
        base, result = image.build(Path(build["context"], build["dockerfile"]), build.get("args", {}), binary)
        self.images = {base: Container(), built[0]["image"]: result}

    def up(self, config: dict[str, Json]) -> None:
        """Starts what is not running, replaces what has changed, and waits until all of it is healthy."""
        self.services = {name: services.container_for(name, service, self.images) for name, service in config.items()}
        self.stop([name for name, old in self.running.items() if old.container != self.services.get(name)])
        for name in config:
            network.connect(name)

        needs = {name: service.get("depends_on", {}) for name, service in config.items()}
        conditions = {(name, need["condition"]) for each in needs.values() for name, need in each.items()}
        for name in TopologicalSorter(needs).static_order():
            container = self.services[name]
            services.create_volumes(container)
            if (name, "service_completed_successfully") in conditions:
                if container.run() != 0:
                    raise Failure(f"the service {name} failed")
            elif name not in self.running:
                self.running[name] = running.start(name, container)
                if (name, "service_healthy") in conditions:
                    self.running[name].wait_healthy()
        for started in self.running.values():
            started.wait_healthy()

    def stop(self, names: list[str], how: signal.Signals = signal.SIGTERM) -> None:
        for name in names:
            self.running.pop(name).stop(how)
