"""Trees in the published layouts, at the real run lengths, with a planted response.

The recordings are simulated. Words are the real ones where a writer is given the test data.
"""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import brainbench
from brainbench.data.formats.arrays import load_npy
from brainbench.data.formats.word_files import read_words
from brainbench.datasets.catalog import PUBLISHED
from brainbench.datasets.download import checksum_like
from brainbench.datasets.moth_common import STORIES, TR
from brainbench.datasets.published.harry_potter_cmu import REGIONS as CMU_REGIONS
from tests.support.planted import VOCABULARY, delayed, story

LAG = 2
# The planted signal is as strong as the noise.
PLANTED_R = 0.5**0.5
RUN_VOLUMES = (340, 352, 279, 380)
RUN_ITEMS = (1303, 1351, 1059, 1463)


def assert_valid_bids(root):
    validator = Path(sys.executable).with_name("bids-validator-deno")
    checked = subprocess.run([validator, root, "--ignoreWarnings"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout[-3000:] + checked.stderr[-1000:]


def scored(name):
    """The result for the words' lengths as features, which needs no model."""
    return brainbench.evaluate(
        features=lambda words: np.array([[len(word)] for word in words], float),
        datasets=name,
        tasks="controls",
    )


def assert_planted_units_are_scored(result, name, driven, word_rate):
    """Every fold must choose the `driven` units, in which word rate explains `word_rate` (r)."""
    found = result.datasets[name]
    for label in found.subjects:
        chosen = np.isfinite(result.maps[f"{name}/beyond_low_level/{label}"])
        np.testing.assert_array_equal(chosen, driven)
    assert found.controls["word_rate"].score == pytest.approx(word_rate, abs=0.04)
    assert any("real responses have not been read" in note for note in found.notes)


def publish(server, monkeypatch, *names, **changes):
    """Lists the server's files in the datasets' descriptors, in place of the real ones."""
    for name in names:
        files = []
        for file in PUBLISHED[name].files:
            if (path := server.path_of(file.url)).is_file():
                checksum = file.checksum and checksum_like(file.checksum, path)
                file = replace(file, size=path.stat().st_size, checksum=checksum)
            files.append(file)
        changed = replace(PUBLISHED[name], files=tuple(files), **changes)
        monkeypatch.setitem(PUBLISHED, name, changed)


def leave_unfetched(path, as_link=True):
    """Puts in the file's place what git-annex leaves until it is fetched."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if as_link:
        path.symlink_to(f"../../.git/annex/objects/Xx/MD5E-s1--00{path.suffix}")
    else:
        path.write_text(f"/annex/objects/MD5E-s1--00{path.suffix}\n")


def response(generator, onsets, n_volumes, tr, driven, lag=LAG):
    """Noise, plus word rate `lag` volumes later in the `driven` units."""
    rate = np.histogram(onsets, np.arange(n_volumes + 1) * tr - 1e-6)[0].astype(np.float32)
    bold = generator.standard_normal((n_volumes, len(driven)), dtype=np.float32)
    bold[:, driven] += (delayed(rate, lag) / rate[20:-15].std())[:, None]
    return bold


def harry_potter_clock():
    """Volume times, run labels, items (made up here) and their onsets."""
    generator = np.random.default_rng(0)
    starts = 2.0 * np.cumsum([0, *RUN_VOLUMES[:-1]]) + 20
    onsets = np.concat([s + 0.5 * np.arange(n) for s, n in zip(starts, RUN_ITEMS, strict=True)])
    items = generator.choice(VOCABULARY, len(onsets)).astype(object)
    items[generator.choice(np.arange(4, len(items)), 201, replace=False)] = "+"
    items[:4] = ['"Hello', "@None", "--", "NA"]
    return 2.0 * np.arange(sum(RUN_VOLUMES)), np.repeat([1, 2, 3, 4], RUN_VOLUMES), items, onsets


def write_harry_potter(folder, real_data, subjects, lag=LAG):
    """Toneva's release, with a response in PostTemp."""
    times, labels, items, onsets = harry_potter_clock()
    shutil.copytree(real_data / "harry_potter", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    (folder / "fMRI").mkdir()
    names = ("time_fmri", "runs_fmri", "words_fmri", "time_words_fmri")
    for name, values in zip(names, (times, labels, items, onsets), strict=True):
        np.save(folder / "fMRI" / name, values)
    regions = load_npy(folder / "HP_subj_roi_inds.npy").item()
    for seed, subject in enumerate(subjects):
        driven = regions[subject]["PostTemp"]
        bold = response(
            np.random.default_rng(seed), onsets[items != "+"], len(times), 2.0, driven, lag
        )
        bold[:, np.flatnonzero(regions[subject]["IFG"])[0]] = np.nan
        trimmed = np.concat([bold[labels == run][20:-15] for run in (1, 2, 3, 4)])
        np.save(folder / "fMRI" / f"data_subject_{subject}.npy", trimmed)
    return folder


def write_cmu(folder, n_subjects, lag=LAG):
    """CMU's release, with drift everywhere and a response in Temporal_Mid_L, at x = 6."""
    folder.mkdir(parents=True)
    times, labels, items, onsets = harry_potter_clock()
    for number in range(1, n_subjects + 1):
        generator = np.random.default_rng(number)
        coordinates = generator.permutation(np.argwhere(np.ones((12, 5, 4))))
        regions = np.where(coordinates[:, 0] < 11, coordinates[:, 0] + 1, 0)
        bold = 500 + response(generator, onsets[items != "+"], len(times), 2.0, regions == 7, lag)
        bold += np.linspace(0, 60, len(times))[:, None]
        words = np.zeros((1, len(items)), [("text", object), ("start", object), ("length", object)])
        for index, (item, onset) in enumerate(zip(items, onsets, strict=True)):
            spelled = item.replace("--", "—") if number > 1 else item
            words[0, index] = (np.array([[spelled]], object), onset, 0.5)
        meta = {
            "colToCoord": coordinates + 1,
            **dict(zip(("dimx", "dimy", "dimz"), (12, 5, 4), strict=True)),
            "matrix": np.array([[3.0, 0, 0, -30], [0, 3, 0, -30], [0, 0, 3, -30], [0, 0, 0, 1]]),
            "colToROInum": regions[None],
            "ROInumToName": np.array([[*CMU_REGIONS, "Vermis_3"]], object),
            "nvoxels": 1,
        }
        content = {"data": bold, "time": np.c_[times, labels], "words": words, "meta": meta}
        savemat(folder / f"subject_{number}.mat", content)
    return folder


def moth_regions(n_voxels):
    """The response is in Broca, and in as many voxels outside any region."""
    share = np.arange(n_voxels) * 10 // n_voxels
    return {"Broca": share == 0, "AC": share == 1, "V1": share == 2}, (share == 0) | (share == 9)


def write_mapper(path, n_voxels, by_hemisphere=False, with_regions=True):
    vertices = np.arange(2 * 10242)
    matrix = sparse.csr_array(
        (np.ones(len(vertices)), (vertices, vertices * n_voxels // len(vertices))),
        (len(vertices), n_voxels),
    )
    halves = {"vox_to_fsavg_left": matrix[:10242], "vox_to_fsavg_right": matrix[10242:]}
    matrices = halves if by_hemisphere else {"voxel_to_fsaverage": matrix}
    # Two discs side by side, (width, height), whose pixels take the voxels in order.
    x, y = np.indices((80, 40))
    cortex = np.hypot(x % 40 - 19.5, y - 19.5) < 19
    pixels = np.arange(cortex.sum())
    flat, mask_name = (
        ("pixmap", "pixmask") if by_hemisphere else ("voxel_to_flatmap", "flatmap_mask")
    )
    matrices[flat] = sparse.csr_array(
        (np.ones(len(pixels)), (pixels, pixels * n_voxels // len(pixels))), (len(pixels), n_voxels)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file[mask_name] = cortex
        for name, part in matrices.items():
            for field in ("data", "indices", "indptr", "shape"):
                file[f"{name}_{field}"] = getattr(part, field)
        for name, mask in moth_regions(n_voxels)[0].items() if with_regions else ():
            file[f"roi_mask_{name}"] = 0.7 * mask


def write_stories(path_of, timings, n_voxels, seed, lag=LAG, extra_axis=False):
    """`timings` has each story's onsets and volume count; `path_of` takes trn or val."""
    generator, driven = np.random.default_rng(seed), moth_regions(n_voxels)[1]
    path_of("trn").parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path_of("trn"), "w") as training, h5py.File(path_of("val"), "w") as test:
        for item, (onsets, n_volumes) in zip(STORIES, timings, strict=True):
            n_repeats = 2 if item.role == "test" else 1
            bold = np.stack(
                [response(generator, onsets, n_volumes, TR, driven, lag) for _ in range(n_repeats)]
            )
            bold[..., n_voxels // 2] = np.nan
            stored = bold if extra_axis or n_repeats > 1 else bold[0]
            (test if n_repeats > 1 else training)[item.key] = stored.astype(np.float64)


def write_grid(path, real_grid, n_volumes, tr):
    """A copy of the real grid or, without one, made-up words. Returns the words' onsets."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if real_grid:
        return read_words(shutil.copyfile(real_grid, path)).onsets
    told = story(np.random.default_rng(list(path.name.encode())), n_volumes, tr)
    rows = list(zip(told.words, told.onsets, told.onsets + 0.001, strict=True))
    path.write_text(textgrid(rows, "short"))
    return told.onsets


def write_moth(folder, real_data, subjects, n_voxels, lag=LAG):
    timings = []
    for item in STORIES:
        name = f"{item.name}.TextGrid"
        real = real_data and real_data / "moth/deniz2019/grids" / name
        path = folder / "stimuli/textgrids/stimulus_textgrids" / name
        timings.append((write_grid(path, real, item.n_volumes - 10, TR) + 5 * TR, item.n_volumes))
    for label in subjects:
        stem = folder / f"responses/subject{label}_reading_fmri_data"
        write_stories(
            lambda part, stem=stem: Path(f"{stem}_{part}.hdf"),
            timings,
            n_voxels,
            int(label),
            lag,
            label == "04",
        )
        write_mapper(folder / f"mappers/subject{label}_mappers.hdf", n_voxels, label == "04")
    return folder


def textgrid(rows, form="long", end=None):
    """A grid with a phone tier and a word tier, from (label, onset, end) rows."""
    end = end or rows[-1][2]
    tiers = {"phone": [("AH0", 0, end)], "word": rows}
    quoted = {
        label: '"' + label.replace('"', '""') + '"' for tier in tiers.values() for label, *_ in tier
    }
    if form == "chronological":
        lines = [
            '"Praat chronological TextGrid text file"',
            f"0 {end}   ! Time domain.",
            "2   ! Number of tiers.",
        ]
        lines += [f'"IntervalTier" "{name}" 0 {end}' for name in tiers]
        for number, (name, tier) in enumerate(tiers.items(), 1):
            lines += [f"\n! {name}:\n{number} {a} {b}\n{quoted[label]}" for label, a, b in tier]
        return "\n".join(lines)
    lines = ["xmin = 0", f"xmax = {end}", "tiers? <exists>", "size = 2", "item []:"]
    for number, (name, tier) in enumerate(tiers.items(), 1):
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0"]
        lines += [f"xmax = {end}", f"intervals: size = {len(tier)}"]
        for index, (label, a, b) in enumerate(tier, 1):
            lines += [
                f"intervals [{index}]:",
                f"xmin = {a}",
                f"xmax = {b}",
                f"text = {quoted[label]}",
            ]
    if form == "short":
        lines = [
            line.split(" = ", 1)[-1].removeprefix("tiers? ") for line in lines if line[-1] != ":"
        ]
    return "\n".join(['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *lines, ""])
