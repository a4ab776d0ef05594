"""What `validate` refuses and accepts: a row per rule."""

import json
import shutil

import pytest

from brainbench.errors import RecordError
from brainbench.leaderboard.validation import load_entries, schema_text
from brainbench.protocol import PROTOCOLS
from brainbench.results.intervals import summarise
from brainbench.results.record import Tuning
from tests.support import processes
from tests.support.records import REPOSITORY, TEMPLATE, enter, invented, with_dataset, with_model

RECORD = invented("lab/model", datasets=["lebel-pcs", "tuckute"])


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "submissions"


def edited(path, changes):
    """`changes` maps a dotted path to a value, or to a function of the value there."""
    record = json.loads(path.read_text())
    for dotted, change in changes.items():
        *parents, last = dotted.replace("~", "datasets.lebel-pcs").split(".")
        holder = record
        for key in parents:
            holder = holder[key]
        holder[last] = change(holder[last]) if callable(change) else change
    path.write_text(json.dumps(record))


def refused(path):
    with pytest.raises(RecordError) as error:
        load_entries(path)
    return str(error.value)


def shifted(score, by):
    """Consistent in itself, at another level."""
    blocks = {label: [value + by for value in own] for label, own in score["blocks"].items()}
    subjects = {label: value + by for label, value in score["subjects"].items()}
    held_out = blocks if score["held_out"] else {}
    return score | summarise(subjects, blocks).model_dump() | {"held_out": held_out}


def relabelled(name):
    return {"protocol": PROTOCOLS[name].model_dump(), "protocol_hash": PROTOCOLS[name].hash}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"created": "0001-01-01T00:00:00Z"}, "in the year 1;"),
        ({"created": "9999-12-31T23:59:59Z"}, "in the year 9999"),
        ({"model.n_parameters": 10**400}, "no run could give"),
        ({"model.n_parameters": 0}, "no run could give"),
        ({"model.n_layers": 10**9}, "no run could give"),
        ({"~.perplexity.n_bytes": 10**400}, "no run could give"),
        ({"~.n_units": -(10**400)}, "no run could give"),
        ({"model.name": "lab/" + "x" * 196}, "not pinned"),
        ({"model.name": "y" * 90 + "/" + "x" * 90}, "not pinned"),
        ({"model.name": "../../x"}, "not pinned"),
        ({"model.name": "lab/m\u043edel"}, "not pinned"),
        ({"model.commit": None}, "not pinned"),
        ({"model.kind": "features"}, "your own features"),
        ({"model.kind": "masked"}, "a masked model has no causal perplexity"),
        ({"model.tuned_on": ["moth-bilingual-zh"]}, "not declared"),
        (
            {"model.tuned_on": ["ours"], "~.split_hash": "0" * 64},
            "tuned on lebel-pcs, which is not",
        ),
        ({"environment.dtype": "int4"}, "dtype must be"),
        ({"earlier_environments": [{"packages": {}, "dtype": "float16", "device": "x"}]}, "dtype"),
        ({"protocol.window_size": 30}, "protocol is altered"),
        ({"protocol_hash": "0" * 64}, "protocol_hash"),
        (relabelled("merlin2022"), "not those of the protocol merlin2022"),
        (relabelled("negi2025"), "not those of the protocol negi2025"),
        ({"declaration": None}, "no declaration"),
        ({"bonus": 1}, "bonus"),
        ({"schema_version": 99}, "Upgrade brainbench"),
        ({"notes": ["x" * 1000] * 5000}, "larger than"),
        ({"datasets": {}}, "holds no score"),
        ({"~.data_hash": "0" * 64}, "data hash"),
        ({"~.subset": True}, "subset"),
        ({"~.simulated": True}, "simulated"),
        ({"~.language": "zh"}, "language must be en"),
        ({"~.unknown_word_rate": -1}, "not a fraction"),
        ({"~.controls": {}}, "lacks the controls word_rate, low_level, static, untrained"),
        ({"~.split": None}, "lacks its split"),
        ({"~.split.blocks": lambda names: names[1:]}, "has not the split's blocks"),
        ({"~.alignment.beyond_low_level": None}, "its score beyond low-level features"),
        ({"~.alignment.beyond_low_level": lambda s: shifted(s, 1.4)}, "beyond any correlation"),
        ({"~.alignment.beyond_low_level": lambda s: shifted(s, 0.05)}, "not the difference"),
        ({"~.alignment.beyond_low_level.score": 0.3}, "is 0.3, but its per-subject values give"),
        ({"~.alignment.beyond_low_level.blocks": {}}, "lacks its blocks"),
        ({"~.alignment.held_out.UTS01": [0.9] * 26}, "weighted mean of its held-out blocks"),
        ({"~.alignment.blocks.UTS01": [9] * 26}, "not the means of their blocks"),
        ({"~.alignment.blocks.UTS01": [1e308, -1e308] * 13}, "not the means of their blocks"),
        ({"~.alignment.interval": [0.12, 0.13]}, "has the interval"),
        ({"~.alignment.p_value": 0.5}, "has the p-value"),
        ({"~.alignment.score": float("nan")}, "finite number"),
        ({"~.alignment.layer_curve.2": 7}, "layer curve"),
        ({"~.alignment.layer_curve.70": 0.1}, "layers or delays"),
        ({"datasets.tuckute.alignment.regions.IFG.score": 0.5}, "in IFG"),
        ({"~.controls.static.subjects": {"UTS01": 0.08}}, "exactly the dataset's subjects"),
        ({"~.controls.low_level.difference": None}, "low_level.difference is missing"),
        ({"~.controls.untrained.difference": lambda s: shifted(s, 0.01)}, "not the difference"),
        ({"~.scramble.effect_beyond_low_level": lambda s: shifted(s, 0.01)}, "not the difference"),
        ({"~.ceiling.interval": [-1e300, 1e300]}, "ceiling has the interval"),
        ({"~.ceiling.subjects": {"nobody": 0.25}}, "subjects that the dataset does not have"),
        ({"~.perplexity.bits_per_byte": 0.9}, "perplexity does not follow"),
    ],
)
def test_each_rule_gives_its_reason(folder, changes, reason):
    edited(enter(RECORD, folder), changes)
    assert reason in refused(folder)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"~.n_units": 599}, "the unit count is 599"),
        ({"~.ceiling": None}, "the ceiling's method is missing"),
        ({"~.ceiling": lambda s: s | summarise({"UTS01": 0.9}).model_dump()}, "is 0.9, but"),
        ({"~.split.n_folds": 2}, "the split's checksum"),
        (
            {
                "~.controls.word_rate": lambda s: shifted(s, -0.01),
                "~.controls.word_rate.difference": lambda s: shifted(s, 0.01),
            },
            "the word_rate control is 0.05",
        ),
        (
            {
                "~.perplexity.n_bytes": lambda n: 2 * n,
                "~.perplexity.bits_per_byte": lambda bits: bits / 2,
            },
            "the byte count of causal perplexity is 20000",
        ),
    ],
)
def test_what_no_model_can_change_must_agree_with_the_other_entries(folder, changes, reason):
    odd = enter(RECORD, folder)
    edited(odd, changes)
    assert len(load_entries(folder)) == 1
    honest = [enter(invented(f"lab/{n}", datasets=["lebel-pcs"]), folder) for n in ("a", "z")]
    (problem,) = refused(folder).splitlines()[1:]
    assert problem.startswith(str(odd)) and reason in problem
    assert reason in refused(odd)
    odd.unlink()
    assert len(load_entries(honest[0])) == 1


@pytest.mark.parametrize("lift", [0, 0.05])
def test_another_entrys_scores_under_a_new_name_and_hash_are_refused(folder, lift):
    enter(RECORD, folder)
    copy = invented("lab/model", 0.1 + lift, ["lebel-pcs"])
    enter(with_model(copy, name="other/copy", weights_hash="1" * 64), folder)
    assert "lebel-pcs: its scores are a copy of those in" in refused(folder)


def test_a_record_relabelled_as_long_is_refused_but_sentences_may_score_alike(folder):
    enter(RECORD, folder)
    long = PROTOCOLS["long"]
    again = RECORD.model_copy(update={"protocol": long, "protocol_hash": long.hash})
    enter(again, folder)
    (problem,) = refused(folder).splitlines()[1:]
    assert "lebel-pcs: its scores are a copy" in problem
    enter(invented("lab/bert", protocol="long", kind="masked"), folder)
    assert "long is for causal models" in refused(folder)


def test_links_strays_duplicates_and_misplaced_entries_are_refused(folder):
    path = enter(RECORD, folder)
    enter(invented("lab/twin", weights_hash=RECORD.model.weights_hash), folder)
    shutil.copy(path, folder / "standard/best.json")
    (folder / "standard/link.json").symlink_to(TEMPLATE)
    (folder / "run.py").write_text("print()")
    problems = refused(folder)
    for reason in ("duplicate of", "symbolic link", "only result records", "misplaced"):
        assert reason in problems


def test_litter_own_tuning_and_a_ceiling_of_some_subjects_are_accepted(cli, folder):
    step = Tuning(method="brain", base_model="lab/base", dataset="our-scans")
    result = invented("lab/tuned", tuned_on=["our-scans"], tuning=[step])
    ceiling = result.datasets["alice"].ceiling
    some = ceiling.model_copy(update=dict(summarise({"18": 0.2, "22": 0.3})))
    path = enter(with_dataset(result, ceiling=some), folder)
    for litter in (folder / ".DS_Store", path.with_name(f"._{path.name}")):
        litter.write_bytes(b"\0\1")
    assert cli("validate", folder).out == "Valid entries: 1\n"


def test_the_committed_submissions_and_schema_are_valid_without_torch():
    folder = REPOSITORY / "submissions"
    assert (folder / "schema.json").read_text() == schema_text()
    assert len(load_entries(folder)) == len(list(folder.glob("*/*/*.json"))) >= 10
    assert "torch" not in processes.imported_by("validate", folder)
