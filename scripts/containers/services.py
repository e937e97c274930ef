"""Turns the output of `docker compose config --format json` into containers."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import STATE, Failure
from .container import ROOT, Container, Mount, Port

Json = dict[str, Any]

VOLUMES = STATE / "volumes"
APPLIED_KEYS = {"build", "cap_drop", "command", "depends_on", "entrypoint", "environment", "image", "network_mode"}
APPLIED_KEYS |= {"networks", "ports", "read_only", "stop_grace_period", "user", "volumes"}
# A broker that exits should fail the test, and bubblewrap always sets no-new-privileges.
IGNORED_KEYS = {"restart", "security_opt"}


def container_for(name: str, service: Json, images: dict[str, Container]) -> Container:
    check_supported(name, service)
    if service["image"] not in images:
        raise Failure(f"{name} runs the image {service['image']}, but the Dockerfile gives only {' and '.join(images)}")
    image = with_command(images[service["image"]], service.get("entrypoint"), service.get("command"))
    variables = {variable: value for variable, value in service.get("environment", {}).items() if value is not None}
    ports = service.get("ports", [])
    return replace(
        image,
        environment=image.environment | variables,
        user=service.get("user", image.user),
        mounts=[mount(volume) for volume in service.get("volumes", [])],
        ports=[Port(port.get("host_ip", "0.0.0.0"), int(port.get("published", 0)), port["target"]) for port in ports],
        network_name=None if service.get("network_mode") == "none" else name,
        read_only=service.get("read_only", False),
        dropped_capabilities=service.get("cap_drop", []),
        stop_grace_seconds=seconds(service.get("stop_grace_period", "10s")),
    )


def check_supported(name: str, service: Json) -> None:
    unknown = service.keys() - APPLIED_KEYS - IGNORED_KEYS
    if service.get("network_mode", "none") != "none":
        unknown.add("network_mode")
    if service.get("networks", {}) not in ({}, {"default": None}):
        unknown.add("networks")
    if any(port["protocol"] != "tcp" for port in service.get("ports", [])):
        unknown.add("ports other than TCP")
    if any(volume["type"] not in ("bind", "volume") for volume in service.get("volumes", [])):
        unknown.add("volumes of another type than bind or volume")
    if unknown:
        raise Failure(f"{name} sets {', '.join(sorted(unknown))}; add support for that to {__file__}")


def with_command(image: Container, entrypoint: list[str] | None, command: list[str] | None) -> Container:
    """As in Docker, a new entry point also discards the image's command."""
    if entrypoint is not None:
        image = replace(image, entrypoint=entrypoint, command=[])
    return replace(image, command=command) if command else image


def mount(volume: Json) -> Mount:
    source = VOLUMES / volume["source"] if volume["type"] == "volume" else Path(volume["source"])
    return Mount(source, volume["target"], volume.get("read_only", False))


def create_volumes(container: Container) -> None:
    """As in Docker, a new volume takes its owner, mode and files from the folder that it covers in the image."""
    for volume in container.mounts:
        if volume.source.parent == VOLUMES and not volume.source.exists():
            covered = ROOT / volume.target.lstrip("/")
            volume.source.mkdir(parents=True)
            if covered.exists():
                subprocess.run(["cp", "--archive", "--no-target-directory", covered, volume.source], check=True)


def seconds(duration: str) -> float:
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)([a-z]+)", duration))
