"""Installs harry-potter-cmu. Takes the options of `brainbench data get`."""

import sys

from brainbench.cli.app import main

main(["data", "get", "harry-potter-cmu", *sys.argv[1:]])
