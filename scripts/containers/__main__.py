"""The commands that scripts/lib/namespaces.sh runs in place of Docker's."""

import argparse
import json
import os
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

from . import Failure, network, services
from .container import Mount
from .project import Project
from .services import Json


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="containers")
    add = parser.add_subparsers(dest="action", required=True).add_parser
    add("build", help="makes the network and the image, from the config on stdin").add_argument("binary", type=Path)
    add("up", help="starts the services of the config on stdin")
    add("down", help="stops every service")
    for action in ("stop", "kill", "user-of", "published-on"):
        add(action).add_argument("service")
    add("remove-volume").add_argument("volume")

    service = add("run-service", help="is like `docker compose run --no-deps`")
    service.add_argument("service")
    service.add_argument("command", nargs=argparse.REMAINDER)

    client = add("run", help="is like `docker run` on the compose network")
    client.add_argument("--entrypoint", nargs=1)
    client.add_argument("--user")
    client.add_argument("--volume", action="append", default=[], type=parse_mount)
    client.add_argument("--interactive", "--no-healthcheck", action="store_true", help="these always hold")
    client.add_argument("image")
    client.add_argument("command", nargs=argparse.REMAINDER)
    return parser.parse_args()


def parse_mount(text: str) -> Mount:
    source, target, *options = text.split(":")
    return Mount(Path(source), target, read_only="ro" in options)


def read_config() -> dict[str, Json]:
    # Compose doubles each dollar sign, so that its output can be read as a compose file again.
    return dict(json.loads(sys.stdin.read().replace("$$", "$"))["services"])


def perform(args: argparse.Namespace, project: Project) -> None:
    match args.action:
        case "build":
            network.create()
            project.build(read_config(), args.binary)
        case "up":
            project.up(read_config())
        case "down":
            project.stop(list(reversed(project.running)))
        case "stop":
            project.stop([args.service])
        case "kill":
            project.stop([args.service], signal.SIGKILL)
        case "user-of":
            print(Path(f"/proc/{project.running[args.service].pid}").stat().st_uid)
        case "published-on":
            print(*(port.host for port in project.services[args.service].ports), sep="\n")
        case "remove-volume":
            shutil.rmtree(services.VOLUMES / args.volume)
        case "run-service":
            sys.exit(services.with_command(project.services[args.service], None, args.command).run())
        case "run":
            network.connect("client")
            image = services.with_command(project.images[args.image], args.entrypoint, args.command)
            sys.exit(replace(image, user=args.user or image.user, mounts=args.volume, network_name="client").run())
    project.save()


# The containers' users must be able to read what is made here, whatever the caller's mask.
os.umask(0o022)
try:
    perform(parse_arguments(), Project.load())
except Failure as failure:
    sys.exit(f"error: {failure}")
