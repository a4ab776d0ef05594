"""Installs moth-bilingual. Takes the options of `brainbench data get`."""

import sys

from brainbench.cli.app import main

main(["data", "get", "moth-bilingual", *sys.argv[1:]])
