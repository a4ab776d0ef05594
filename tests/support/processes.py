"""The command in a process of its own."""

import os
import subprocess
import sys

COMMAND = [sys.executable, "-c", "from brainbench.cli.app import main; main()"]


def run(*arguments, **environment):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def hub_at(url, folder):
    """The environment that points the Hub client at a loopback server."""
    return {"HF_ENDPOINT": url, "HF_HOME": str(folder), "HF_HUB_OFFLINE": "0"}


def imported_by(*arguments):
    """The top-level modules that a command loads."""
    finished = run(*arguments, PYTHONPROFILEIMPORTTIME="1")
    assert finished.returncode == 0, finished.stderr[-2000:]
    lines = [line for line in finished.stderr.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
