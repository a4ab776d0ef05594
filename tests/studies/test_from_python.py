"""The studies' public functions, with models and datasets that the caller has loaded."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

import brainbench
from brainbench.models.source import resolve_model
from brainbench.results.storage import read_result
from brainbench.training import loop

QUICK = {"trials": 1, "epochs": 1}
LOSSES = r"epoch 1/1: training loss \d+\.\d+, validation loss \d+\.\d+"
THREE_STORIES = "story 1,story 2,story 3"


@pytest.fixture
def bert(tiny):
    """A loaded model and its tokenizer. No test may change its weights."""
    network = transformers.BertForMaskedLM.from_pretrained(tiny("bert"))
    before = {name: weight.clone() for name, weight in network.state_dict().items()}
    yield network, transformers.AutoTokenizer.from_pretrained(tiny("bert"))
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert not hasattr(network.config, "brainbench_tuning")


@pytest.mark.parametrize(
    ("tune", "options", "unread"),
    [
        ("tune_stimulus", {"fold": 2, **QUICK}, ["story 2"]),
        ("tune_brain", {"subject": "01", "epochs": 1}, ["story 3", "story 4", "story 5"]),
    ],
)
def test_a_tuned_model_pairs_with_its_base_on_the_text_that_it_never_read(
    tiny, bert, capsys, tune, options, unread
):
    data = brainbench.load_dataset("demo-en")
    getattr(brainbench, tune)(bert[0], data, tokenizer=bert[1], out="tuned", **options)
    assert re.search(LOSSES, capsys.readouterr().err)
    getattr(brainbench, tune)(tiny("bert"), "demo-en", out="named", **options)
    assert resolve_model("named").weights_hash == resolve_model("tuned").weights_hash

    tuned, base = (brainbench.evaluate(m, data, "alignment") for m in ("tuned", tiny("bert")))
    assert [choice.fold for choice in tuned.datasets["demo-en"].alignment.choices] == unread
    # A tuned baseline narrows the base's own scoring to the same folds.
    narrowed = brainbench.evaluate(tiny("bert"), data, "alignment", baselines="tuned")
    first, second = (r.datasets["demo-en"].alignment.ranked.score for r in (tuned, narrowed))
    (paired,) = (
        found
        for found in brainbench.compare([tuned, base]).differences
        if found.measure == "beyond low-level features" and not found.region
    )
    assert [paired.first, paired.second] == pytest.approx([first, second], abs=1e-4)
    assert paired.interval[0] < paired.score < paired.interval[1]


def test_a_loaded_dataset_brings_its_protocol(tiny):
    data = brainbench.load_dataset("demo-en", protocol="negi2025")
    saved = brainbench.tune_stimulus(tiny("gpt2"), data, out="tuned", **QUICK)
    assert saved == {Path("tuned"): "story 5"}


def test_loaded_models_transfer_as_their_folders_do(tiny, bert):
    folders = tiny("bert", seed=2), tiny("bert-zh", seed=1)
    brainbench.transfer_tuning(*folders, out="named", base=tiny("bert"))
    moved = brainbench.transfer_tuning(
        *map(transformers.BertForMaskedLM.from_pretrained, folders),
        out="loaded",
        base=bert[0],
        tokenizer=bert[1],
        target_tokenizer=transformers.AutoTokenizer.from_pretrained(folders[1]),
    )
    hashes = [resolve_model(folder).weights_hash for folder in (moved, "named", folders[1])]
    assert hashes[0] == hashes[1] != hashes[2]


def test_the_contrast_study_runs_with_censoring_a_filter_and_units_chosen_by_fold(tiny, capsys):
    data = brainbench.load_dataset("demo-en", runs=THREE_STORIES)
    (cohort,) = data.dataset.cohorts
    runs = tuple(replace(run, censored=tuple(run.rows[::9])) for run in cohort.runs)
    changes = {"high_pass_seconds": 128.0, "reliable_units": 10, "with_all_subjects": None}
    dataset = replace(data.dataset, cohorts=(replace(cohort, runs=runs),), **changes)
    result = brainbench.scramble_contrast(
        transformers.AutoModelForCausalLM.from_pretrained(tiny("gpt2")),
        replace(data, dataset=dataset),
        tokenizer=transformers.AutoTokenizer.from_pretrained(tiny("gpt2")),
        out="results",
        **QUICK,
    )
    assert len(re.findall(LOSSES, capsys.readouterr().err)) == 3
    found = result.datasets["demo-en"]
    conditions = found.contrast.conditions
    assert [conditions[name].alignment.score for name in ("base", "base_scrambled")] == (
        pytest.approx([found.alignment.score, found.scramble.score], abs=1e-5)
    )
    (record,) = Path("results").glob("*.json")
    assert read_result(record).datasets["demo-en"].contrast == found.contrast


def test_the_bilingual_study_takes_a_loaded_model_and_dataset(bert, capsys):
    data = brainbench.load_dataset("demo-en", subjects="01,02")
    options = {"subjects": "01", "epochs": 1, "tasks": "none", "out": "study"}
    with pytest.raises(brainbench.BrainbenchError, match="needs its tokenizer"):
        brainbench.bilingual_study(bert[0], data, **options)
    study = brainbench.bilingual_study(bert[0], data, tokenizer=bert[1], **options)
    assert re.search(LOSSES, capsys.readouterr().err)
    found = study.languages["en"]
    assert list(found.same_participant.subjects) == ["01"]
    assert list(found.other_participants.subjects) == ["02"]
    assert Path("study/models/en-sub-01/config.json").is_file()


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(loop, "_Trainer", lambda *_: pytest.fail("training began"))


@pytest.mark.parametrize("out", ["file", "file/results"])
@pytest.mark.parametrize("study", [("scramble-contrast",), ("bilingual", "--tasks", "none")])
def test_an_unusable_out_stops_a_study_before_any_training(cli, tiny, no_training, study, out):
    Path("file").write_text("keep")
    options = ("--model", tiny("bert"), "--dataset", "demo-en", "--out", out)
    cli("study", *study, *options, fails="could not write")
    assert Path("file").read_text() == "keep"


def test_a_later_participants_taken_folder_stops_the_study_before_any_training(tiny, no_training):
    Path("study/models/en-sub-02").mkdir(parents=True)
    Path("study/models/en-sub-02/notes.txt").write_text("keep")
    with pytest.raises(brainbench.BrainbenchError, match="holds something else"):
        brainbench.bilingual_study(tiny("bert"), "demo-en", tasks="none", out="study")


@pytest.mark.parametrize(
    "command",
    [
        ("evaluate",),
        ("tune", "stimulus"),
        ("tune", "brain", "--subject", "01"),
        ("study", "scramble-contrast"),
        ("study", "bilingual", "--tasks", "none"),
    ],
)
def test_a_plan_gives_the_time_and_does_nothing(cli, tiny, no_training, home, command):
    options = ("--model", tiny("bert"), "--dataset", "demo-en", "--out", "out", "--plan")
    shown = cli(*command, *options)
    assert re.search("In all (a minute or less|about)", shown.err) and not shown.out
    assert not Path("out").exists() and not list(home.glob("cache/[fs]*/*"))
