"""Moth, on trees of its layout with a planted response."""

import h5py
import numpy as np

from brainbench.data.flatmap import Flatmap
from brainbench.data.geometry import as_fsaverage
from brainbench.datasets import getting
from brainbench.datasets.catalog import PUBLISHED, open_datasets
from brainbench.datasets.download import defect
from tests.support import releases

GIN = (
    "gin.g-node.org/denizenslab/narratives_reading_listening_fmri/raw/"
    "d51d64bf5026441edfbec804d6ffeaea92bb3018"
)


def test_moth(cli, real_words, server, monkeypatch):
    releases.write_moth(server.root / GIN, real_words, ["01", "02", "04"], 50)
    releases.publish(server, monkeypatch, "moth", reliable_units=10)
    cli("data", "get", "moth", "--subjects", "01")
    (dataset,) = open_datasets("moth")
    assert dataset.reliable_units is None and dataset.subjects[0].scored.sum() == 10
    cli("data", "get", "moth", "--subjects", "02", "04")
    assert sum("_trn" in path for path in server.requests) == 3
    assert "lag of 4.009 s (plausible)" in cli("data", "check", "moth").out
    (dataset,) = open_datasets("moth")
    assert sum(len(run.rows) for run in dataset.runs[:-1]) == 3737
    roles = [run.role for run in dataset.runs]
    assert [roles.count(role) for role in ("tune", "fit", "test")] == [7, 3, 1]
    assert dataset.reliable_units == 10 and len(dataset.subjects) == 3
    for subject in dataset.subjects:
        assert subject.scored.all()
        assert as_fsaverage(subject, np.arange(50, dtype=np.float32))[1, -1] == 49
        assert Flatmap.load(subject.flatmap_file).weights.shape[1] == 50
    result, driven = releases.scored("moth"), releases.moth_regions(50)[1]
    releases.assert_planted_units_are_scored(result, "moth", driven, releases.PLANTED_R)
    found = result.datasets["moth"]
    assert list(found.alignment.regions) == ["Broca"] and found.ceiling.method == "repeats"


def test_the_listed_grids_are_the_real_ones(real_data):
    grids = [file for file in PUBLISHED["moth"].files if not file.subject]
    folder = real_data / "moth/deniz2019/grids"
    assert [defect(file, folder / file.name) for file in grids] == [None] * 11


def test_a_wrong_grid_stops_the_download_before_any_response(cli, server, monkeypatch):
    clone = releases.write_moth(server.root / GIN, None, [], 10)
    releases.publish(server, monkeypatch, "moth")
    next(clone.rglob("wheretheressmoke.TextGrid")).write_text("wheretheressmoke_stoken.TextGrid")
    monkeypatch.setattr(getting, "_SMALL_BYTES", 0)
    cli("data", "get", "moth", fails="wheretheressmoke.TextGrid did not give the published file")
    assert not any("responses" in path for path in server.requests)


def test_a_clone_with_one_subject_fetched(cli, server, tmp_path):
    clone = releases.write_moth(tmp_path / "clone", None, ["03"], 50, releases.LAG + 5)
    for grid in clone.rglob("*.TextGrid"):
        grid.rename(grid.with_stem(f"{grid.stem}_wdh_corr_stoken"))
    releases.leave_unfetched(clone / "responses/subject01_reading_fmri_data_trn.hdf")
    releases.leave_unfetched(clone / "responses/subject02_reading_fmri_data_trn.hdf", False)
    cli("data", "check", clone, fails="brainbench data get moth --source")
    cli("data", "get", "moth", "--source", clone)
    (dataset,) = open_datasets("moth")
    assert [subject.label for subject in dataset.subjects] == ["03"] and not server.requests
    assert "(wrong)" in cli("data", "check", "moth", fails="problems").out
    with h5py.File(clone / "responses/subject03_reading_fmri_data_trn.hdf", "r+") as file:
        del file["story_02"]
        file["story_02"] = np.ones((380, 50))
    cli("data", "get", "moth", "--source", clone, fails='story "avatar" has 380 volumes')
