import csv
import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from brainbench.files import file_digest
from brainbench.leaderboard.ranking import make_boards
from brainbench.leaderboard.settings import SiteSettings
from brainbench.leaderboard.site import build_site
from brainbench.leaderboard.submission import submit
from brainbench.leaderboard.validation import Entry, load_entries
from brainbench.results.record import Declaration
from tests.support.records import HOSTILE, TEMPLATE, made_up, with_dataset

CLEAN = Declaration(trained_on_stimuli=False, trained_on_recordings=False)


@pytest.fixture
def submissions(tmp_path):
    folder = tmp_path / "submissions"
    best = submit(made_up("lab/best", 0.1, n_parameters=7 * 10**9), CLEAN, folder)
    submit(made_up("lab/even", 0.001, kind="masked", n_parameters=2 * 10**8), CLEAN, folder)
    submit(made_up("lab/base"), CLEAN.model_copy(update={"details": HOSTILE}), folder)
    submit(made_up("lab/poor", -0.1, n_parameters=10**6), CLEAN, folder)
    submit(
        made_up("lab/tuned", 0.3), CLEAN.model_copy(update={"trained_on_recordings": True}), folder
    )
    submit(with_dataset(made_up("lab/odd", 0.3), split_hash="1" * 64), CLEAN, folder)
    (tmp_path / "leaderboard").mkdir()
    marks = {best: file_digest(best), next(folder.glob("*/lab__poor/*")): "0" * 64}
    lines = [f'"{path.relative_to(folder)}" = "{checksum}"' for path, checksum in marks.items()]
    (tmp_path / "leaderboard/reproduced.toml").write_text("\n".join(["[reproduced]", *lines]))
    return folder


def test_ties_share_a_rank_and_trained_or_unpaired_entries_have_none(submissions):
    board = make_boards(load_entries(submissions))[0]
    ranks = {standing.entry.result.model.name: standing.rank for standing in board.ranked}
    assert ranks == {"lab/best": 1, "lab/even": 2, "lab/base": 2, "lab/poor": 4}
    assert [s.entry.result.model.name for s in board.trained + board.unpaired] == [
        "lab/tuned",
        "lab/odd",
    ]


def test_the_downloads_hold_the_table_and_only_an_unchanged_entry_is_reproduced(cli, submissions):
    cli("leaderboard", "build", "--out", "site")
    rows = list(csv.DictReader(Path("site/leaderboard.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == [
        row["name"] for row in json.loads(Path("site/leaderboard.json").read_text())
    ]
    assert [row["name"] for row in rows if row["status"] == "reproduced"] == ["lab/best"]
    assert "Control: word rate" in [row["name"] for row in rows if row["group"] == "baseline"]
    assert (
        "brainbench evaluate --model ORG/MODEL --dataset moth"
        in Path("site/index.html").read_text()
    )
    shutil.rmtree(submissions / "standard")
    cli("leaderboard", "build", "--out", "site")
    assert not list(Path("site/models").iterdir())
    cli("leaderboard", "build", "--out", "leaderboard", fails="neither empty nor an earlier build")


def test_a_hostile_name_stays_text_even_if_it_got_past_validation(tmp_path):
    build_site([Entry(TEMPLATE, made_up(HOSTILE), "")], SiteSettings(), tmp_path / "site")
    for page in (tmp_path / "site").rglob("*.html"):
        assert "<img" not in page.read_text() and "&lt;img" in page.read_text()
    assert (
        next(csv.DictReader((tmp_path / "site/leaderboard.csv").read_text().splitlines()))["name"]
        == f"'{HOSTILE}"
    )


@pytest.fixture
def browser():
    if not (chromium := shutil.which("chromium")):
        if os.environ.get("CI"):
            pytest.fail("CI must install chromium")
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def names(page):
    return (
        page.locator("#standard-alice table")
        .first.locator("tr[data-name]:visible th a")
        .all_inner_texts()
    )


def test_a_browser_sorts_filters_and_opens_a_model_page(cli, submissions, browser, tmp_path):
    cli("leaderboard", "build", "--out", "site")
    site, page, faults = (tmp_path / "site").as_uri(), browser.new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: request.url.startswith(site) or faults.append(request.url))
    page.goto(f"{site}/index.html")
    assert (names(page)[0], names(page)[-1]) == ("lab/best", "lab/poor")
    for expected in (
        ["lab/best", "lab/even", "lab/base", "lab/poor"],
        ["lab/poor", "lab/base", "lab/even", "lab/best"],
    ):
        page.get_by_role("button", name="Size").first.click()
        assert names(page) == expected
    for control, choice, expected in (
        ("kind", "masked", ["lab/even"]),
        ("size", "1B to 10B", ["lab/best"]),
        ("language", "Chinese", []),
    ):
        page.select_option(f"[name={control}]", label=choice)
        assert names(page) == expected
        page.select_option(f"[name={control}]", index=0)
    page.fill("[name=search]", "BASE")
    assert names(page) == ["lab/base"]
    page.locator("table").get_by_role("link", name="lab/base").click()
    assert page.locator("h1").inner_text() == "lab/base"
    assert HOSTILE in page.locator("main").inner_text()
    assert not faults

    phone = browser.new_page(java_script_enabled=False, viewport={"width": 375, "height": 700})
    phone.goto(f"{site}/index.html")
    assert len(names(phone)) == 4 and not phone.locator(".filters").is_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") == 375
