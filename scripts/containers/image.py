"""Follows the Dockerfile's last stage, and the stages that it is built on."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from string import Template

from . import Failure
from .container import ROOT, Container

Instruction = tuple[str, str]


def build(dockerfile: Path, arguments: dict[str, str], binary: Path) -> tuple[str, Container]:
    """Fills the containers' root folder, and returns the name of the base image and the image that was built on it."""
    base, instructions = last_stage(dockerfile, arguments)
    make_base()
    image = Container()
    for keyword, text in instructions:
        match keyword:
            case "RUN":
                if replace(image, entrypoint=[], command=command(text)).run() != 0:
                    raise Failure(f"this step of {dockerfile} failed: RUN {text}")
            case "COPY" if text.startswith("--from="):
                install(binary, text.split()[-1])
            case "ENV":
                image = replace(image, environment=image.environment | assignments(text, image.environment))
            case "USER":
                image = replace(image, user=text)
            case "ENTRYPOINT":
                image = replace(image, entrypoint=command(text))
            case "CMD":
                image = replace(image, command=command(text))
            case "HEALTHCHECK" if "CMD " in text:
                image = replace(image, health_check=command(text.partition("CMD ")[2]))
            case "EXPOSE" | "LABEL":
                pass
            case _:
                raise Failure(f"{dockerfile} has '{keyword} {text}'; correct it, or add support to {__file__}")
    return base, image


def last_stage(dockerfile: Path, arguments: dict[str, str]) -> tuple[str, list[Instruction]]:
    """Returns the image that the last stage comes from, and every instruction since that image."""
    lines = [line for line in dockerfile.read_text().splitlines() if not line.lstrip().startswith("#")]
    stages: dict[str, tuple[str, list[Instruction]]] = {}
    base = ""
    instructions: list[Instruction] = []
    for keyword, text in re.findall(r"^\s*(\S+)\s*(.*)", "\n".join(lines).replace("\\\n", ""), re.MULTILINE):
        if keyword.upper() == "FROM":
            parent, *alias = Template(text).safe_substitute(arguments).split()
            base, inherited = stages.get(parent, (parent, []))
            instructions = inherited.copy()
            if alias:
                stages[alias[-1]] = base, instructions
        elif keyword.upper() == "ARG" and not base:
            arguments = assignments(text, arguments) | arguments
        else:
            instructions.append((keyword.upper(), text))
    return base, instructions


def assignments(text: str, variables: dict[str, str]) -> dict[str, str]:
    pairs = (word.partition("=") for word in shlex.split(text))
    return {name: Template(value).safe_substitute(variables) for name, _, value in pairs}


def command(text: str) -> list[str]:
    """As in Docker, whatever is not a JSON array goes to the shell."""
    try:
        words = json.loads(text)
    except ValueError:
        words = None
    return words if isinstance(words, list) else ["/bin/sh", "-c", text]


def make_base() -> None:
    for folder in ("etc", "tmp", "usr/local/bin", "var/lib"):
        (ROOT / folder).mkdir(parents=True)
    (ROOT / "tmp").chmod(0o1777)
    (ROOT / "etc/passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
    (ROOT / "etc/group").write_text("root:x:0:\n")
    (ROOT / "etc/login.defs").write_text("UID_MAX 60000\n")
    (ROOT / "etc/nsswitch.conf").write_text("hosts: files\n")


def install(binary: Path, target: str) -> None:
    """Copies the libraries that the system lacks too, such as the prebuilt RocksDB, so that any user can read them."""
    linked = subprocess.run(["ldd", binary], capture_output=True, text=True).stdout
    libraries = re.findall(r"=> (?!/lib|/usr/lib)(/.*) \(0x", linked)
    for source, path in [(binary, target), *((Path(library), library) for library in libraries)]:
        copy = ROOT / os.path.normpath(path).lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(source, copy)).chmod(0o755)
