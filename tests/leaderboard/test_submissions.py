import io
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import brainbench
from brainbench.leaderboard.validation import load_entries, schema_text
from brainbench.protocol import STANDARD
from brainbench.results.storage import read_result, write_result
from tests.support import processes
from tests.support.records import REPOSITORY, TEMPLATE, made_up, with_dataset, with_model

SUBMIT = ("submit", "record.json", "--trained-on", "none")


@pytest.fixture(autouse=True)
def submissions(tmp_path):
    (tmp_path / "submissions").mkdir()
    return tmp_path / "submissions"


def git(*arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def entry_in(folder):
    (path,) = Path(folder).glob("*/*/*.json")
    return path


def test_a_whole_pull_request(cli, tiny, tmp_path, monkeypatch):
    git("init", "--bare", "-b", "main", "origin")
    git("clone", "origin", "fork")
    monkeypatch.chdir("fork")
    Path("submissions").mkdir()
    Path("submissions/schema.json").write_text(schema_text())
    git("add", "."), git("commit", "-m", "Start"), git("push", "origin", "HEAD:main")
    write_result(made_up("lab/model"), "record.json")
    commands = [
        shlex.split(line) for line in cli(*SUBMIT).out.splitlines() if line.startswith("git ")
    ]
    for command in commands:
        git(*command[1:])

    def checked_out():
        shutil.rmtree(tmp_path / "review", ignore_errors=True)
        git("clone", "-b", commands[0][-1], tmp_path / "origin", tmp_path / "review")
        return tmp_path / "review/submissions"

    def pushed():
        git("add", "-A", "submissions"), git("commit", "-m", "Change"), git("push")
        git("revert", "--no-edit", "HEAD")
        return checked_out()

    assert cli("validate", checked_out()).out == "Valid entries: 1\n"
    cli("leaderboard", "build", "--submissions", checked_out(), "--out", "site")
    assert "lab/model" in Path("site/index.html").read_text()
    path = entry_in("submissions")
    edit(
        path,
        lambda record: record["datasets"]["alice"]["alignment"]["beyond_word_rate"].update(
            score=0.3
        ),
    )
    cli("validate", pushed(), fails="beyond_word_rate is 0.3, but its per-subject values give")
    path.rename(path.parent.parent / "best.json")
    cli("validate", pushed(), fails=f"misplaced; its path is {path}")
    write_result(brainbench.evaluate(tiny("gpt2"), "demo-en", "alignment"), path)
    cli("validate", pushed(), fails="demo-en: the data is simulated")


def alice(record):
    return record["datasets"]["alice"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda r: alice(r)["alignment"].update(interval=[0.12, 0.13]), "has the interval"),
        (
            lambda r: alice(r)["alignment"]["blocks"]["18"].__setitem__(0, 9),
            "means of their time blocks",
        ),
        (lambda r: alice(r)["alignment"]["blocks"]["18"].pop(), "same time blocks"),
        (
            lambda r: alice(r)["alignment"]["beyond_word_rate"].update(blocks={}),
            "lacks its time blocks",
        ),
        (lambda r: alice(r)["alignment"]["regions"]["LIFG"].update(score=0.5), "alignment in LIFG"),
        (
            lambda r: alice(r)["controls"]["static"]["subjects"].pop("18"),
            "exactly the dataset's subjects",
        ),
        (
            lambda r: alice(r)["scramble"].update(
                effect_beyond_word_rate=alice(r)["scramble"]["beyond_word_rate"]
            ),
            "not the difference",
        ),
        (lambda r: alice(r)["perplexity"].update(bits_per_byte=0.9), "perplexity does not follow"),
        (lambda r: alice(r)["alignment"].update(score=float("nan")), "finite number"),
        (lambda r: alice(r).update(data_hash="0" * 64), "data hash"),
        (lambda r: alice(r).update(subset=True), "subset"),
        (lambda r: r["protocol"].update(window_size=30), "protocol is altered"),
        (lambda r: r.update(protocol_hash="0" * 64), "protocol_hash"),
        (lambda r: r["model"].update(commit=None), "not pinned"),
        (lambda r: r["model"].update(name="../../x"), "not pinned"),
        (lambda r: r["model"].update(tuned_on=["alice"]), "not declared"),
        (lambda r: r.update(declaration=None), "no declaration"),
        (lambda r: r.update(bonus=1), "bonus"),
        (lambda r: r.update(schema_version=2), "Upgrade brainbench"),
        (lambda r: r.update(notes=["x" * 1000] * 2000), "larger than"),
    ],
)
def test_each_rule_gives_its_reason(cli, submissions, change, reason):
    shutil.copy(TEMPLATE, "record.json")
    cli(*SUBMIT)
    cli("validate", entry_in(submissions))
    edit(entry_in(submissions), change)
    cli("validate", submissions, fails=reason)


def test_links_strays_and_duplicates_are_rejected(cli, submissions):
    original = made_up("lab/model")
    for result in (original, with_model(original, name="lab/copy")):
        write_result(result, "record.json")
        cli(*SUBMIT)
    (submissions / "standard/link.json").symlink_to(TEMPLATE)
    (submissions / "run.py").write_text("print()")
    problems = cli("validate", submissions, fails="duplicate of").err
    assert "symbolic link" in problems and "only result records" in problems


def test_submit_refuses_what_cannot_be_ranked_and_asks_for_a_declaration(
    cli, tiny, submissions, monkeypatch
):
    write_result(brainbench.evaluate(tiny("gpt2"), "demo-en", "alignment"), "record.json")
    assert "not pinned" in cli(*SUBMIT, fails="the data is simulated").err
    write_result(
        made_up("lab/model").model_copy(
            update={"protocol": STANDARD.model_copy(update={"seed": 1})}
        ),
        "record.json",
    )
    cli(*SUBMIT, fails="protocol is altered")
    write_result(made_up("lab/model"), "record.json")
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    cli("submit", "record.json", fails="--trained-on")
    assert not list(submissions.iterdir())
    monkeypatch.setattr("sys.stdin", io.StringIO("y\nn\n"))
    cli("submit", "record.json")
    assert read_result(entry_in(submissions)).declaration.trained_on_stimuli


def test_a_later_run_adds_to_an_entry_and_a_labs_own_data_stays_out(cli, submissions):
    whole = made_up("lab/model")
    first = with_dataset(whole, perplexity=None)
    write_result(
        first.model_copy(
            update={"datasets": first.datasets | {"private": whole.datasets["alice"]}}
        ),
        "record.json",
    )
    assert "Left out" in cli(*SUBMIT).err
    write_result(
        with_dataset(whole, alignment=None, controls={}, ceiling=None, n_units=None), "record.json"
    )
    cli(*SUBMIT)
    assert read_result(entry_in(submissions)).datasets == whole.datasets
    write_result(with_dataset(whole, split_hash="1" * 64), "record.json")
    cli(*SUBMIT, fails="--replace")


def test_verify_reproduces_a_record_from_a_cold_cache_and_catches_a_consistent_forgery(cli, tiny):
    result = brainbench.evaluate(tiny("gpt2"), "demo-en")
    write_result(result, "record.json")
    ran = cli("verify", "record.json", "--model", tiny("gpt2"))
    assert "Reproduced" in ran.out and "Reading run 1/5" in ran.err
    cli(
        "verify",
        "record.json",
        "--model",
        tiny("gpt2", seed=1),
        fails="not those that the record names",
    )
    other = brainbench.evaluate(tiny("gpt2", seed=1), "demo-en")
    write_result(other.model_copy(update={"model": result.model}), "record.json")
    cli(
        "verify",
        "record.json",
        "--model",
        tiny("gpt2"),
        "--resume",
        fails="demo-en alignment: the record has",
    )


def test_the_committed_submissions_and_schema_are_valid_without_torch():
    folder = REPOSITORY / "submissions"
    assert (folder / "schema.json").read_text() == schema_text()
    assert len(load_entries(folder)) >= 8
    assert "torch" not in processes.imported_by("validate", folder)
