import errno
import shutil
from pathlib import Path

import numpy as np
import pytest

import brainbench
from brainbench.models import features as extraction
from brainbench.protocol import STANDARD, Protocol, load_protocol
from brainbench.results.storage import read_result
from brainbench.run import features
from tests.support import processes, tiny_models


@pytest.fixture
def passes(monkeypatch):
    """Counts the runs that a model is made to read."""
    calls, original = [], extraction.read_stimuli

    def counted(*arguments, **options):
        calls.extend(arguments[1])
        return original(*arguments, **options)

    monkeypatch.setattr(extraction, "read_stimuli", counted)
    return calls


def test_the_default_run_fills_the_whole_record(cli, tiny, tmp_path):
    ran = cli("evaluate", "--model", tiny("gpt2"), "--json")
    record = ran.json()
    assert "could not" in ran.err.lower() and "SIMULATED demo instead" in ran.err
    assert list(record["datasets"]) == ["demo-en", "demo-zh"]
    for found in record["datasets"].values():
        assert found["simulated"] and found["ceiling"]["method"] == "repeats"
        assert found["ceiling"]["score"] > found["controls"]["word_rate"]["score"] > 0.1
        assert set(found["controls"]) == {"word_rate", "low_level", "static", "untrained"}
        assert len(found["scramble"]["draws"]) == len(found["controls"]["untrained"]["draws"]) == 3
        ranked, static = found["alignment"]["beyond_low_level"], found["controls"]["static"]
        paired = ranked["score"] - static["beyond_low_level"]["score"]
        assert static["difference"]["score"] == pytest.approx(paired, abs=1e-5)
        assert found["perplexity"]["bits_per_byte"] > 0
    assert str(tiny("gpt2").parent) not in ran.out and "ferry" not in ran.out
    (path,) = (tmp_path / "results").glob("*.json")
    assert path.stat().st_size < 200_000
    assert read_result(path).maps["demo-en/alignment/01"].shape == (64,)
    table = cli("evaluate", "--model", tiny("gpt2")).out
    assert all(text in table for text in ("SIMULATED", "Control: word rate", "Ceiling: repeats"))


def test_the_demo_has_a_response_that_low_level_features_do_not_explain():
    def pronouns(words):
        return [word.strip(".,").lower() in ("he", "she", "it", "他", "她", "它") for word in words]

    for found in brainbench.evaluate(features=pronouns, datasets="demo").datasets.values():
        assert found.alignment.ranked.interval[0] > 0


def test_a_loaded_model_scores_as_its_folder_does_and_is_left_as_it_was(tiny):
    network, tokenizer = tiny_models.build("gpt2")
    network.train()
    loaded = brainbench.evaluate(network, datasets="demo-en", tokenizer=tokenizer)
    assert loaded.datasets == brainbench.evaluate(tiny("gpt2"), datasets=["demo-en"]).datasets
    assert network.training and loaded.model.commit is None
    assert not any("forward" in vars(module) for module in network.modules())
    network.transformer.wte.weight.data *= 2
    assert brainbench.evaluate(network, "demo-en", tokenizer=tokenizer).datasets != loaded.datasets


@pytest.mark.parametrize(
    ("protocol", "layer", "n_folds"), [("merlin2022", 2, 5), ("negi2025", 2, 1)]
)
@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_the_papers_protocols_run_every_task(tiny, protocol, layer, n_folds, family):
    found = brainbench.evaluate(tiny(family), "demo-en", protocol=protocol).datasets["demo-en"]
    assert [choice.layer for choice in found.alignment.choices] == [layer] * n_folds
    assert found.controls["word_rate"].score > 0.1
    assert found.perplexity.n_bytes == found.perplexity.scrambled.n_bytes


def test_the_cache_follows_weights_protocol_and_dtype(tiny, tmp_path, passes):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "model")

    def n_passes(tasks="alignment", **options):
        passes.clear()
        brainbench.evaluate(folder, "demo-en", tasks, **options)
        return len(passes)

    assert [n_passes(), n_passes(), n_passes(subjects=["01", "02"])] == [5, 0, 0]
    assert n_passes(protocol={"penalties": [3.0, 300.0]}) == n_passes(layer=1) == 0
    assert [n_passes(dtype="bfloat16"), n_passes(protocol="merlin2022")] == [5, 5]
    shutil.copy(tiny("gpt2", seed=1) / "model.safetensors", folder)
    assert n_passes() == 5


def test_damaged_cache_entries_are_recomputed(tiny, home):
    expected = brainbench.evaluate(tiny("gpt2"), "demo-en").datasets
    for number, path in enumerate(sorted((home / "cache").rglob("*.npz"))):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0xFF
        path.write_bytes(content if number % 2 else content[:100])
    assert brainbench.evaluate(tiny("gpt2"), "demo-en").datasets == expected


def test_help_and_a_repeated_run_do_not_import_torch(cli, tiny):
    assert not {"torch", "numpy", "pydantic"} & processes.imported_by("--help")
    arguments = ("evaluate", "--model", tiny("gpt2"), "--dataset", "demo-en")
    cli(*arguments)
    assert "torch" not in processes.imported_by(*arguments)


def test_one_failing_model_does_not_lose_the_others(cli, tiny, tmp_path):
    (tmp_path / "models.txt").write_text(f"# sweep\n./missing\n\n{tiny('llama')}\n")
    arguments = (
        "--model",
        tiny("gpt2"),
        "--models-file",
        "models.txt",
        "--tasks",
        "perplexity",
        "--dataset",
        "demo",
    )
    ran = cli("evaluate", *arguments, "--json", fails="1 of 3 models failed: ./missing")
    assert len(ran.out.splitlines()) == len(list(Path("results").glob("*.json"))) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--dataset", "alcie"), "one of: demo, core"),
        (("--dataset", "demo-fr"), "only demo-en, demo-zh"),
        (("--tasks", "alignmnet"), "unknown task"),
        (("--tasks", "glue:squad"), "glue:cola"),
        (("--subjects", "01", "99"), "no subject 99"),
        (("--protocol", "newest"), "merlin2022"),
        (("--runs", "story 9"), "Its runs: story 1"),
        (("--layer", "3"), "the last is 2"),
        (("--protocol", "negi2025", "--context", "5"), "counts tokens"),
        (("--dtype", "int8"), "float32"),
        (("--device", "abacus"), "cannot be used"),
    ],
)
def test_a_wrong_option_lists_the_right_ones(cli, tiny, arguments, message):
    cli("evaluate", "--model", tiny("gpt2"), "--dataset", "demo", *arguments, fails=message)


def test_a_full_disk_leaves_no_partial_file(cli, tiny, tmp_path, monkeypatch):
    def fill_up(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_up)
    cli("evaluate", "--model", tiny("gpt2"), "--dataset", "demo", fails="No space left")
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [
        path for path in written if path.parent.name != "checksums" or "partial" in path.name
    ]


def test_ctrl_c_writes_no_record_and_a_rerun_resumes(cli, tiny, tmp_path, passes, monkeypatch):
    original = features.Cached.write

    def interrupt(entry, arrays):
        if len(passes) == 3:
            raise KeyboardInterrupt
        original(entry, arrays)

    arguments = (
        "evaluate",
        "--model",
        tiny("gpt2"),
        "--dataset",
        "demo-en",
        "--tasks",
        "alignment",
    )
    monkeypatch.setattr("brainbench.run.schedule._MOST_JOINT_COST", 0)
    monkeypatch.setattr(features.Cached, "write", interrupt)
    assert cli(*arguments, fails="Interrupted").code == 130
    assert not list((tmp_path / "results").iterdir())
    cli(*arguments)
    assert len(passes) == 5 + 1


def test_a_protocol_file_changes_the_hash_and_cannot_pose_as_standard(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("window_size = 10\n")
    assert load_protocol(path).name == "standard-custom"
    assert load_protocol(path).hash != STANDARD.hash
    for text, message in (
        ('name = "standard"\nseed = 1', "keeps its name"),
        ("windw = 1", "'windw'.\nThe fields are: base, name, version, window,"),
        ("version = 1", "version 1 of the protocols cannot be run"),
        ("penalties = [1e300]", "penalties must lie"),
        ("a = " + "[" * 5000, "not valid"),
    ):
        path.write_text(text)
        with pytest.raises(brainbench.BrainbenchError, match=message):
            load_protocol(path)


def test_the_protocol_hash_survives_a_new_field_with_a_default():
    class Later(Protocol):
        novelty: bool = False

    assert Later(**STANDARD.model_dump()).hash == STANDARD.hash


def test_one_model_may_stand_for_a_list_of_them(tiny):
    (outcome,) = brainbench.evaluate_many(str(tiny("gpt2")), "demo-en", "perplexity")
    assert outcome.result.model.name == "tiny-gpt2-0"


def test_each_table_is_printed_when_ready_and_several_models_end_with_a_comparison(cli, tiny):
    arguments = ("--dataset", "demo", "--tasks", "alignment")
    shown = cli("evaluate", "--model", tiny("gpt2"), tiny("llama"), *arguments).out
    assert shown.count("demo-en (SIMULATED): alignment") == 2
    last = shown.rpartition(": alignment")[2]
    assert "tiny-gpt2-0" in last and "tiny-llama-0" in last


def test_the_quickest_dataset_is_reported_before_the_next_is_read(tiny, passes):
    seen = []

    def listen(model, name, dataset):
        seen.append((dataset.split.n_rows, len(passes)))

    list(brainbench.evaluate_many(tiny("gpt2"), "demo", "alignment", on_dataset=listen))
    assert seen == sorted(seen) and [n_passes for _, n_passes in seen] == [5, 10]


def test_long_records_a_context_that_the_model_cuts_short():
    network, tokenizer = tiny_models.build("llama")
    network.config.max_position_embeddings = 200
    result = brainbench.evaluate(network, "demo-en", protocol="long", layer=1, tokenizer=tokenizer)
    found = result.datasets["demo-en"]
    assert any("context is short" in note for note in found.notes)
    assert found.perplexity.n_bytes == found.perplexity.scrambled.n_bytes
    assert found.scramble.effect.score != 0


def test_with_many_rows_a_control_has_one_draw():
    assert [STANDARD.n_draws(n_rows) for n_rows in (1999, 2000)] == [3, 1]
