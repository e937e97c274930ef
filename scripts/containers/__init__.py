"""Runs the compose files in Linux namespaces, for scripts/test-compose on a machine that has no Docker engine.

Commands, variables, users, volumes and ports all come from the compose files and the Dockerfile. A setting that this
package does not know is an error, so that none goes untested unnoticed. It differs from an engine in three ways: the
host's /usr stands in for the base image, a ready binary stands in for the build stage, and nothing is restarted.
"""

import os
from pathlib import Path

# scripts/lib/namespaces.sh makes this folder in memory, once it has left the machine's own network.
STATE = Path(os.environ["CONTAINERS_STATE"])


class Failure(Exception):
    """An error whose message is all that the user needs to see."""
