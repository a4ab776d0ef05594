import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import brainbench
from brainbench.alignment.resampling import add_delays, delay_indices, lanczos
from brainbench.models.features import read_stimuli
from brainbench.models.loading import load_for_training
from brainbench.models.source import resolve_model
from brainbench.protocol import NEGI2025, STANDARD
from brainbench.results.intervals import difference
from brainbench.studies.bilingual import tuning as brain
from brainbench.studies.bilingual.tuning import (
    BrainNetwork,
    Stretch,
    make_batches,
    nt_xent,
)
from brainbench.training.exposure import tuning_history
from tests.support import tiny_models
from tests.support.downstream_files import write_tasks
from tests.support.planted import (
    VOCABULARY,
    autocorrelated,
    delayed,
    loaded,
    make_cohort,
    make_dataset,
    make_runs,
    story,
)

ROLES = ["tune"] * 4 + ["fit", "test"]


def test_nt_xent_equals_its_formula():
    predicted, recorded = np.random.default_rng(0).standard_normal((2, 5, 7))
    volumes, total = [*predicted, *recorded], 0.0

    def affinity(i, j):
        return math.exp(
            volumes[i] @ volumes[j] / np.linalg.norm(volumes[i]) / np.linalg.norm(volumes[j]) / 0.5
        )

    for i in range(10):
        total -= math.log(
            affinity(i, (i + 5) % 10) / sum(affinity(i, k) for k in range(10) if k != i)
        )
    assert nt_xent(torch.tensor(predicted), torch.tensor(recorded)).item() == pytest.approx(
        total / 10, abs=1e-5
    )


@pytest.mark.parametrize("censored", [[], [1, 2, 30, 31, 32, 33, 34, 35, 36, 70]])
def test_batches_give_what_scoring_gives_for_the_whole_story_and_gradients_reach_the_start(
    tiny, monkeypatch, censored
):
    monkeypatch.setattr(brain, "_PASSES_KEPT", 1)
    model, stimulus = (
        load_for_training(resolve_model(tiny("bert"))),
        story(np.random.default_rng(0), 110),
    )
    network = BrainNetwork(model, 6).eval()
    volumes = [volume for volume in range(110) if volume not in censored]
    batches = make_batches(model, Stretch(stimulus, volumes, torch.randn(len(volumes), 6)))
    assert len(batches) == 4 and max(map(len, batches)) <= 32
    words = read_stimuli(model, [stimulus], NEGI2025, [2])[0].layers[2]
    design = add_delays(
        torch.from_numpy(lanczos(stimulus) @ words),
        delay_indices([110], [range(110)], (1, 2, 3, 4)),
    )[volumes]
    predicted = torch.cat([network(batch) for batch in batches])
    torch.testing.assert_close(predicted, network.to_units(design), atol=1e-4, rtol=1e-4)
    nt_xent(network(batches[1]), batches[1].bold).backward()
    for weight in (
        model.encoder.embeddings.word_embeddings.weight,
        model.encoder.encoder.layer[0].attention.self.query.weight,
    ):
        assert weight.grad.abs().sum() > 0


def planted(lengths, roles, edit=lambda run, bold: bold, censored=(), **fields):
    """Both subjects respond to three hidden properties of words, each through its own voxels."""
    generator = np.random.default_rng(0)
    vocabulary = [word for word in VOCABULARY if len(word) < 8][:80]
    runs = make_runs(generator, lengths, roles, vocabulary=vocabulary)
    runs = [replace(run, censored=censored) for run in runs]
    meanings = dict(zip(vocabulary, generator.standard_normal((80, 3)), strict=True))
    drives = [
        delayed(lanczos(r.stimulus).toarray() @ [meanings[w] for w in r.stimulus.words], 2)
        for r in runs
    ]
    bold = [
        [
            edit(run, drive @ mixing + autocorrelated(generator, (len(drive), 30)))
            for run, drive in zip(runs, drives, strict=True)
        ]
        for mixing in generator.standard_normal((2, 3, 30))
    ]
    return loaded(make_dataset(make_cohort(runs, bold), **fields))


def alignment(folder, data, protocol=NEGI2025):
    result = brainbench.evaluate(folder, data, "alignment", protocol=protocol)
    return result.datasets[data.name].alignment


def gain_from_tuning(base, data, out, **options):
    brainbench.tune_brain(
        base, data, subject="01", out=out, epochs=4, learning_rate=3e-3, **options
    )
    return difference(alignment(out, data), alignment(base, data))


def test_tuning_helps_an_unseen_subject_and_the_shuffled_control_does_not(tiny):
    data = planted([150] * 6, ROLES)
    gain = gain_from_tuning(tiny("bert"), data, "tuned")
    control = gain_from_tuning(tiny("bert"), data, "control", shuffled=True)
    print("gain", gain.subjects, gain.interval, "control", control.subjects, control.interval)
    assert gain.subjects["02"] > 0.3 and gain.interval[0] > 0
    assert control.subjects["02"] < 0.1 and control.interval[0] < 0


def test_tuning_helps_as_much_through_censoring_and_drift_on_units_chosen_by_fold(tiny):
    censored = tuple(range(0, 150, 13))

    def spoil(run, bold):
        slowest = np.cos(np.pi * (np.arange(150) + 0.5) / 150)
        bold += 50 * np.outer(slowest, np.linspace(-1, 1, 30))
        bold[list(censored)] = np.nan
        return bold

    data = planted([150] * 6, ROLES, spoil, censored, high_pass_seconds=128.0, reliable_units=20)
    gain = gain_from_tuning(tiny("bert"), data, "tuned")
    assert gain.subjects["02"] > 0.3 and gain.interval[0] > 0
    (step,) = tuning_history(resolve_model("tuned"))
    assert step.passages == [f"run {n}, volumes 1:150" for n in (1, 2, 3, 4)]


@pytest.mark.parametrize(("lengths", "roles"), [([40] * 4 + [120, 40], ROLES), ([400], None)])
def test_fit_and_test_bold_change_no_tuned_weight(tiny, tmp_path, lengths, roles):
    def weights(name, chosen):
        def edit(run, bold):
            rows = chosen(run, np.arange(len(bold)))
            bold[rows] = 9 - 3 * bold[rows, ::-1]
            bold[rows, 0] = np.nan
            return bold

        data = planted(lengths, roles, edit)
        brainbench.tune_brain(tiny("bert"), data, subject="01", out=name, epochs=2)
        return resolve_model(tmp_path / name).weights_hash

    def later(run, rows):
        return rows >= 240 if roles is None else np.full(len(rows), run.role != "tune")

    original = weights("original", lambda run, rows: rows < 0)
    assert weights("later", later) == original
    assert weights("tune", lambda run, rows: rows < 5) != original
    if roles is None:
        held_out = alignment(tmp_path / "original", planted(lengths, roles), STANDARD).choices
        assert [choice.fold for choice in held_out] == ["block 4", "block 5"]


@pytest.mark.parametrize("only_change", [False, True])
def test_transfer_moves_the_encoder_and_keeps_embeddings_and_tokenizer(cli, tiny, only_change):
    english, chinese = tiny("bert"), tiny("bert-zh", seed=1)
    options = (
        "--dataset",
        "demo-en",
        "--subject",
        "01",
        "--epochs",
        1,
        "--loss",
        "mse",
        "--region",
        "WordForm",
        "--lora",
        2,
        "--learning-rate",
        0.01,
    )
    assert "SIMULATED" in cli("tune", "brain", "--model", english, "--out", "tuned", *options).err
    before = ("--base", english) if only_change else ()
    cli("tune", "transfer", "--model", "tuned", "--target", chinese, "--out", "moved", *before)
    base, tuned, target, moved = (
        transformers.BertForMaskedLM.from_pretrained(folder).state_dict()
        for folder in (english, "tuned", chinese, "moved")
    )
    assert any(not torch.equal(base[name], tuned[name]) for name in base)
    for name, weight in moved.items():
        expected = target[name]
        if ".encoder." in name:
            expected = target[name] + tuned[name] - base[name] if only_change else tuned[name]
        torch.testing.assert_close(weight, expected)
    assert brainbench.evaluate("moved", "demo-zh", "alignment").model.tuned_on == ["demo-en"]


def test_transfer_between_shapes_that_differ_is_refused(cli, tiny):
    network, tokenizer = tiny_models.build("bert-zh")
    network.config.num_attention_heads = 4
    tiny_models.save("other", network, tokenizer)
    for target, message in (
        (tiny("gpt2"), "differ in shape"),
        ("other", "attention heads is 2 in one and 4"),
    ):
        cli(
            "tune",
            "transfer",
            "--model",
            tiny("bert"),
            "--target",
            target,
            "--out",
            "moved",
            fails=message,
        )
    assert not Path("moved").exists()


def test_the_whole_bilingual_study_runs_resumes_and_is_reported(cli, tiny, tmp_path, monkeypatch):
    data = write_tasks(tmp_path / "data", ["glue:rte", "clue:afqmc"])
    study = (
        "study",
        "bilingual",
        "--model",
        tiny("bert"),
        tiny("bert-zh", seed=1),
        "--dataset",
        "demo",
        "--subjects",
        "01",
        "02",
    )
    study += (
        "--epochs",
        1,
        "--tasks",
        "glue:rte,clue:afqmc",
        "--downstream-data",
        data,
        "--seeds",
        2,
    )
    assert "In all" in cli(*study, "--plan").err and not Path("results").exists()
    languages = cli(*study, "--json").json()["languages"]
    for language, own_task in (("en", "glue:rte"), ("zh", "clue:afqmc")):
        found = languages[language]
        assert found["simulated"] and len(found["other_participants"]["subjects"]) == 4
        assert {c["task"]: c["across"] for c in found["tasks"]} == {
            t: t != own_task for t in ("glue:rte", "clue:afqmc")
        }
        assert found["same_participant"]["subjects"] != found["other_participants"]["subjects"]
    monkeypatch.setattr("brainbench.studies.bilingual.subject_tuning.tune_on_brain", None)
    assert cli(*study, "--language", "zh", "--json").json()["languages"] == {"zh": languages["zh"]}
    assert "tie" in cli(*study).out
    cli(
        "report",
        max(Path("results/bilingual").glob("*.json"), key=lambda p: p.stat().st_size),
        "--out",
        "report",
    )
    assert len(list(Path("report/figures").glob("*figure1.svg"))) == 2
