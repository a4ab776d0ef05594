"""Clocks and memory gauges."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

import torch

from brainbench.compute import matmul
from brainbench.files import cache_dir

# A child's own count of its peak starts from its parent's size, so the kernel's is read instead.
_REPORT_PEAK = """
import atexit, re, sys
status = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print("peak", status(), file=sys.stderr))
"""


@dataclass(frozen=True)
class Measured:
    value: Any
    seconds: float
    gigabytes: float = 0.0

    @property
    def time(self):
        return f"{self.seconds:.3g} s" if self.seconds < 100 else f"{self.seconds:.0f} s"

    @property
    def both(self):
        return f"{self.time}, {self.gigabytes:.1f} GB"

    @property
    def stages(self):
        """Of `evaluate --json`."""
        timings = json.loads(self.value)["timings"]
        return f"{self.both}; reading {timings['features']:.0f} s, fits {timings['fits']:.0f} s"

    def speedup_over(self, other):
        return f"{other.seconds / self.seconds:.1f}x"


def timed(function, *arguments, **options):
    start = time.perf_counter()
    value = function(*arguments, **options)
    return Measured(value, time.perf_counter() - start)


def fastest(n_times, function, *arguments, **options):
    runs = (timed(function, *arguments, **options) for _ in range(n_times))
    return min(runs, key=lambda run: run.seconds)


def in_new_process(code, *arguments):
    """Its stdout, wall time and peak resident memory."""
    command = [sys.executable, "-c", _REPORT_PEAK + code, *map(str, arguments)]
    run = timed(subprocess.run, command, capture_output=True, text=True)
    assert run.value.returncode == 0, run.value.stderr[-3000:]
    peak = int(run.value.stderr.rpartition("peak ")[2].split()[0])
    return Measured(run.value.stdout, run.seconds, peak * 1024 / 1e9)


def brainbench(*arguments):
    return in_new_process("from brainbench.cli.app import main; main()", *arguments)


def cold(*arguments):
    shutil.rmtree(cache_dir(), ignore_errors=True)
    return brainbench(*arguments)


def peak_flops():
    """Of a large float32 product, by the faster of torch's and brainbench's ways."""
    square = torch.randn(2048, 2048)
    runs = (fastest(15, product, square, square) for product in (torch.matmul, matmul))
    return 2 * 2048**3 / min(run.seconds for run in runs)
