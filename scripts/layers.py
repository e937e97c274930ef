"""Checks that no import runs upward, between crates or between the modules of one. scripts/lint runs it."""

import graphlib
import re
import sys
import tomllib
from pathlib import Path

CRATES = Path(__file__).parent.parent / "crates"

# From the bottom up, as in docs/architecture.md. A crate may use only those before it.
ORDER = """
    no-histograms base record proto metadata schema expression
    host memory tls client
    storage replication
    controller partition transactions groups processors
    broker codes grpc kafka console
    server flotilla
""".split()  # noqa: SIM905 (the lines are the layers)
CLIENT_MAY_USE = {"base", "record", "proto", "host", "tls"}
# All that reads and migrates the old format is kept in one module, which every layer of its crate has to call.
EXEMPT_MODULES = {"format1"}


def upward_dependencies(crate: str) -> list[str]:
    manifest = tomllib.loads((CRATES / crate / "Cargo.toml").read_text())
    used = {name.removeprefix("flotilla-") for name in manifest.get("dependencies", {}) if name.startswith("flotilla-")}
    allowed = CLIENT_MAY_USE if crate == "client" else set(ORDER[: ORDER.index(crate)])
    return [f"{crate} may not depend on {name}" for name in sorted(used - allowed)]


def flatten(tree: str) -> list[str]:
    """`a::{b, c::d}` gives `a::b` and `a::c::d`."""
    innermost = re.compile(r"([\w:]*)\{([^{}]*)\}")
    while innermost.search(tree):
        tree = innermost.sub(lambda it: ",".join(it[1] + x.strip() for x in it[2].split(",") if x.strip()), tree)
    return [path.split(" as ")[0].strip() for path in tree.split(",")]


def paths_in(file: Path) -> list[list[str]]:
    """What a file imports or names by its path, leaving out comments and tests."""
    code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", re.sub(r"//.*", "", file.read_text()))[0]
    imported = [path for tree in re.findall(r"\buse ([^;]+);", code) for path in flatten(tree)]
    named = re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [^;]+;", "", code))
    return [path.split("::") for path in imported + named]


def module_cycle(crate: str) -> list[str]:
    source = CRATES / crate / "src"
    root = next(file for file in (source / "lib.rs", source / "main.rs") if file.exists())
    modules = set(re.findall(r"mod (\w+);", root.read_text()))
    home = {name: name for name in modules} | {path[-1]: path[0] for path in paths_in(root) if path[0] in modules}
    uses: dict[str, set[str]] = {}
    for file in sorted(source.rglob("*.rs")):
        place = [part for part in file.relative_to(source).with_suffix("").parts if part != "mod"]
        if file == root or "tests" in place:
            continue
        for path in paths_in(file):
            steps_up = path.count("super")
            if path[0] == "crate" or steps_up == len(place):
                target = home.get(path[max(steps_up, 1)], place[0])
                uses.setdefault(place[0], set()).update({target} - {place[0]} - EXEMPT_MODULES)
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as cycle:
        return [f"the modules of {crate} import in a circle: {' -> '.join(reversed(cycle.args[1]))}"]
    return []


def main() -> None:
    faults = []
    for crate in sorted(folder.name for folder in CRATES.iterdir() if folder.is_dir()):
        if crate not in ORDER:
            faults.append(f"{crate} has no place in the layers: add it to {__file__}")
        else:
            faults += upward_dependencies(crate) + module_cycle(crate)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
