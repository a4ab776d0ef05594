"""Installs harry-potter. Takes the options of `brainbench data get`."""

import sys

from brainbench.cli.app import main

main(["data", "get", "harry-potter", *sys.argv[1:]])
