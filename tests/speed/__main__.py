"""Runs brainbench and its peers in turn on the same work, and rewrites the table in the docs."""

import argparse
import os
import re
import tempfile
from pathlib import Path

import torch

from tests.speed import commands, dataset_memory, evaluation, memory, models, pipelines, solver

PAGE = Path(__file__).parents[2] / "docs/performance.md"
START, END = "<!-- measured -->\n", "<!-- end of measured -->\n"
HEADER = "| Benchmark | Work | brainbench | Compared with | Ratio | Target |\n" + "|---" * 6 + "|"
BENCHMARKS = {
    benchmark.__name__: benchmark
    for module in (evaluation, pipelines, solver, commands, models, memory, dataset_memory)
    for benchmark in module.BENCHMARKS
}


def processor():
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


def write_rows(name, rows):
    """Each processor has a table of its own."""
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(START)
    measured, _, after = rest.partition(END)
    parts = (part.splitlines() for part in measured.split("### ")[1:])
    tables = {title: [line for line in own if line.startswith("| `")] for title, *own in parts}
    lines = [line for line in tables.get(processor(), []) if not line.startswith(f"| `{name}`")]
    lines += [f"| `{name}` | {' | '.join(row)} |" for row in rows]
    tables[processor()] = sorted(lines, key=lambda line: list(BENCHMARKS).index(line.split("`")[1]))
    text = "".join("\n".join([f"### {key}\n", HEADER, *own, "\n"]) for key, own in tables.items())
    PAGE.write_text(before + START + text + END + after, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ |= {"BRAINBENCH_HOME": f"{folder}/home", "BRAINBENCH_CACHE": ""}
            rows = list(BENCHMARKS[name](Path(folder)))
        print(*(" | ".join((name, *row)) for row in rows), sep="\n", flush=True)
        if options.write:
            write_rows(name, rows)


if __name__ == "__main__":
    main()
