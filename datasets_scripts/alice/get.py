"""Installs alice. Takes the options of `brainbench data get`."""

import sys

from brainbench.cli.app import main

main(["data", "get", "alice", *sys.argv[1:]])
