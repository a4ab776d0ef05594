"""The study on one dataset per language, and Table 1."""

import re
from pathlib import Path

import numpy as np
import pytest

import brainbench
from brainbench.data.bids.writer import Grid
from brainbench.datasets import grey_matter
from brainbench.reports.exports import tables_latex
from brainbench.results.bilingual import BilingualStudy, LanguageStudy, TaskChange
from brainbench.results.scores import Estimate
from brainbench.studies.bilingual.tables import paper_tables
from tests.support import open_releases


def test_it_runs_on_le_petit_prince_whose_listeners_differ(cli, tiny, tmp_path, monkeypatch):
    cells = Grid(np.ones((3, 2, 2), bool), np.diag([4.0, 4, 4, 1]))
    monkeypatch.setattr(grey_matter, "grey_matter", lambda: cells)
    affine, driven = np.diag([2.0, 2, 2, 1]), np.indices((6, 4, 4))[0] < 2
    affine[:3, 3] = -1
    labels = ["EN057", "EN058", "CN001"]
    open_releases.write_lpp(tmp_path / "clone", None, labels, affine, driven)
    cli("data", "get", "lpp", "--source", tmp_path / "clone")
    study = ("study", "bilingual", "--model", tiny("bert"), tiny("bert-zh"), "--epochs", 1)
    study += ("--tasks", "none", "--dataset", "lpp-en", "lpp-zh")
    languages = cli(*study, "--subjects", "EN058", "CN001", "--json").json()["languages"]
    assert [
        (found["dataset"], list(found["same_participant"]["subjects"]))
        for found in languages.values()
    ] == [("lpp-en", ["EN058"]), ("lpp-zh", ["CN001"])]
    assert list(languages["en"]["other_participants"]["subjects"]) == ["EN057"]
    assert languages["zh"]["other_participants"] is None
    (record,) = Path("results/bilingual").glob("*.json")
    page = brainbench.report(record).read_text()
    assert len(re.findall("<figcaption>.*Figure 1\\)", page)) == 2 and "No geometry" not in page
    assert "Skipped lpp-zh" in cli(*study, "--subjects", "EN057", "--plan").err
    cli(*study, "--subjects", "FR001", fails="has no subject FR001")


def test_two_datasets_in_one_language_are_refused(tiny):
    with pytest.raises(brainbench.BrainbenchError, match="one dataset per language"):
        brainbench.bilingual_study(tiny("bert"), ["demo-en", "demo"], tasks="none")


def test_table_1_counts_wins_as_the_paper_does_and_gains_by_their_intervals():
    def change(task, across, tuned):
        gain = Estimate(score=tuned - 0.5, interval=(tuned - 0.52, tuned - 0.48))
        fixed = {"vanilla": 0.5, "baseline": 0, "partial": False}
        return TaskChange(task=task, across=across, tuned=tuned, gain=gain, **fixed)

    def language(is_chinese, *scores):
        tasks = ("glue:cola", "glue:rte", "glue:wnli", "clue:c3")
        changes = [
            change(task, task.startswith("glue") == is_chinese, score)
            for task, score in zip(tasks, scores, strict=True)
        ]
        return LanguageStudy.model_construct(simulated=False, tasks=changes)

    languages = {
        "en": language(False, 0.55, 0.5, 0.49, 0.51),
        "zh": language(True, 0.4, 0.4, 0.6, 0),
    }
    glue, clue = paper_tables(
        BilingualStudy.model_construct(languages=languages, tuning={}, track="probe")
    )
    assert glue.header == ("", "cola", "rte", "wnli", "Wins", "Gains")
    assert glue.rows == [
        ("vanilla-en", "50.00", "50.00", "50.00", "", ""),
        ("ft-en", "55.00", "50.00", "49.00", "2/3", "1/3"),
        ("vanilla-zh", "50.00", "50.00", "50.00", "", ""),
        ("ft-zh", "40.00", "40.00", "60.00", "1/3", "1/3"),
    ]
    assert [row[-2:] for row in clue.rows[1::2]] == [("1/1", "0/1"), ("0/1", "0/1")]
    assert r"ft-en & \textbf{55.00} & \textbf{50.00} & 49.00 &" in tables_latex([("", glue)])
