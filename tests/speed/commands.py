"""Whole commands in new processes, as a user runs them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np

from brainbench.files import cache_dir
from brainbench.models.source import resolve_model
from tests.speed.measure import brainbench, cold, fastest, in_new_process
from tests.speed.workloads import (
    DISTILGPT2,
    MINILM,
    install_simulated,
    paced_runs,
    prose,
    shallow_gpt2,
)
from tests.support.records import enter, invented


def everyday(folder):
    source = Path(os.environ["BRAINBENCH_TEST_DATA"]) / "alice"
    for model in (DISTILGPT2, MINILM):
        resolve_model(model)
    yield "`--help`", fastest(3, brainbench, "--help").time, "", "", ""
    for command in (("data", "get", "alice", "--source", source), ("data", "check", "alice")):
        yield f"`{' '.join(command[:3])}`", brainbench(*command).time, "", "", ""
    demo = cold("evaluate", "--model", MINILM, "--dataset", "demo-en", "--out", folder / "demo")
    shutil.rmtree(cache_dir())
    api = in_new_process(f"import brainbench; brainbench.evaluate({DISTILGPT2!r}, 'alice')")
    evaluate = ("evaluate", "--model", DISTILGPT2, "--dataset", "alice", "--out", folder)
    alice = cold(*evaluate)
    share = f"{demo.seconds / alice.seconds:.2f} of its time"
    yield "The README's first command", demo.both, "the next row", share, "0.5"
    yield "distilgpt2 on Alice, default tasks, cold", alice.both, f"from Python {api.time}", "", ""
    yield "The same command again", brainbench(*evaluate).time, "", "", ""
    brainbench(*evaluate, "--layer", 0, "--tasks", "alignment")
    record, other = sorted(folder.glob("*.json"), key=os.path.getmtime)
    report = ("report", record, "--out", folder / "report")
    for command in (("compare", record, other), ("cite", record), report):
        yield f"`{command[0]}`", brainbench(*command).time, "", "", ""


def tenfold(folder):
    def work(model, n_runs=5, n_subjects=2, n_units=1000):
        name = f"size-{n_runs}-{n_subjects}-{n_units}"
        install_simulated(name, paced_runs([200] * n_runs), n_subjects, n_units, n_units // 4)
        options = ("--dataset", name, "--tasks", "alignment", "--out", folder, "--json")
        timings = json.loads(cold("evaluate", "--model", model, *options).value)["timings"]
        return timings["features"] + timings["fits"]

    shallow = shallow_gpt2(folder)
    for label, model, larger in (
        ("stories, all-MiniLM-L6-v2", MINILM, {"n_runs": 50}),
        ("voxels, one layer", shallow, {"n_units": 10_000}),
        ("subjects, one layer", shallow, {"n_subjects": 20}),
    ):
        small, large = work(model), work(model, **larger)
        yield (
            f"Ten times the {label}, without start-up",
            f"{large:.1f} s",
            f"5 simulated stories, 2 x 1,000 voxels: {small:.1f} s",
            f"{large / small:.1f}x the time",
            "11x",
        )


def million_words(folder):
    rows = (f"{word}\t{k / 4}\t0.25\n" for k, word in enumerate(prose(1_000_000, 0)))
    (folder / "words.tsv").write_text("word\tonset\tduration\n" + "".join(rows), encoding="utf-8")
    np.save(folder / "bold.npy", np.random.default_rng(0).standard_normal((125_000, 4)))
    files = ("--bold", folder / "bold.npy", "--words", folder / "words.tsv", "--tr", 2)
    run = brainbench("data", "import", "long", *files, "--simulated")
    yield "`data import` of a million words, with its check", run.both, "", "", ""


def leaderboard(folder):
    for index in range(1000):
        enter(invented(f"lab/model-{index}", index / 10_000), folder / "submissions")
    built = brainbench(
        "leaderboard", "build", "--submissions", folder / "submissions", "--out", folder / "site"
    )
    yield "Validate and build 1,000 entries", built.both, "", "", "20 s"


BENCHMARKS = (everyday, tenfold, million_words, leaderboard)
