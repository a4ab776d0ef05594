"""Installs moth. Takes the options of `brainbench data get`."""

import sys

from brainbench.cli.app import main

main(["data", "get", "moth", *sys.argv[1:]])
