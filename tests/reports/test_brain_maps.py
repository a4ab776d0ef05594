from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import sparse, stats

from brainbench.data.dataset import Cohort, Dataset, Subject
from brainbench.data.flatmap import Flatmap
from brainbench.errors import DataError
from brainbench.figures.brain_maps import MapRow, brain_plot, brain_plots, map_rows
from brainbench.figures.group_maps import SharedSpace, mean_and_threshold
from brainbench.figures.region_map import region_plots
from brainbench.reports.map_files import save_maps
from brainbench.reports.report import report
from tests.support.records import invented

DATASET = "moth-bilingual-zh"
LEFT_SPOT = (-42, -24, 12)


def in_volume(label, corner=(42, -60, -12), shape=(15, 14, 9), name="bold.nii"):
    """A box of 6 mm voxels in the template's brain, with x to the left."""
    affine = nib.affines.from_matvec(np.diag([-6.0, 6, 6]), corner)
    path = Path(f"sub-{label}_{name}").absolute()
    nib.Nifti1Image(np.ones(shape, np.uint8), affine).to_filename(path)
    n_units = int(np.prod(shape))
    return Subject(label, np.ones(n_units, bool), {}, None, path, np.arange(n_units))


def on_surface(label):
    """Unit 0 is the left hemisphere, and unit 1 the right."""
    path = Path(f"{label}.npz").absolute()
    sparse.save_npz(path, sparse.csr_array(np.repeat(np.eye(2), 10242, axis=0)))
    return Subject(label, np.ones(2, bool), {}, None, mapper_file=path)


def planted(subject, height, seed=0):
    """Noise, and `height` within 10 mm of LEFT_SPOT."""
    image = nib.load(subject.grid_file)
    voxels = np.transpose(np.unravel_index(subject.grid_indices, image.shape, order="F"))
    near = np.linalg.norm(nib.affines.apply_affine(image.affine, voxels) - LEFT_SPOT, axis=1) < 10
    noise = np.random.default_rng([seed, int(subject.label)]).normal(0, 0.005, len(near))
    return (height * near + noise).astype(np.float32)


def cropped_differently():
    return {
        f"0{n}": in_volume(f"0{n}", (42 + 6 * (n % 2), -60, -12), (16, 14, 9)) for n in range(1, 7)
    }


def mapped(name, subjects, values):
    result = invented(name, datasets=[DATASET])
    dataset = Dataset(
        DATASET, "zh", (Cohort((), tuple(subjects)),), result.datasets[DATASET].data_hash, ""
    )
    return result.with_maps(
        {f"{DATASET}/alignment/{s.label}": values(s) for s in subjects}
    ), dataset


def value_at(image, place):
    voxel = nib.affines.apply_affine(np.linalg.inv(image.affine), place).round().astype(int)
    return image.get_fdata()[tuple(voxel)]


def test_the_threshold_is_a_t_test_with_fdr_or_with_few_subjects_the_top_tenth():
    maps = np.random.default_rng(0).normal(np.linspace(-2, 2, 500), 1, (8, 500))
    maps[:2, :100], maps[:5, -10:] = np.nan, np.nan
    mean, passes = mean_and_threshold(maps)
    p_values = stats.ttest_1samp(maps[:, :-10], 0, nan_policy="omit").pvalue
    np.testing.assert_array_equal(passes[:-10], stats.false_discovery_control(p_values) <= 0.05)
    np.testing.assert_allclose(mean[:-10], np.nanmean(maps[:, :-10], 0), atol=1e-6)
    assert passes.any() and np.isnan(mean[-10:]).all() and not passes[-10:].any()
    mean, passes = mean_and_threshold(maps[5:])
    assert set(np.flatnonzero(passes)) == set(np.argsort(np.abs(mean))[-50:])
    assert not mean_and_threshold(np.zeros((6, 9)))[1].any()


def test_only_subjects_who_share_a_space_are_averaged():
    first, native = in_volume("1"), in_volume("2", (43.3, -58, -12))
    assert SharedSpace.of({"1": first, "2": native}) is None
    assert SharedSpace.of({"1": first}) is None
    assert SharedSpace.of({"1": first, "2": on_surface("2")}) is None
    assert SharedSpace.of({s: in_volume(s, (0, 0, 0), (30, 30, 20)) for s in "34"}) is None
    assert SharedSpace.of({"5": in_volume("5", name="space-MNI152NLin2009cAsym_bold.nii")})
    assert SharedSpace.of({s: on_surface(s) for s in "12"}).grid is None


def test_a_spot_in_the_left_hemisphere_is_drawn_under_the_l():
    subjects = cropped_differently()
    space = SharedSpace.of(subjects)
    maps = {label: planted(subject, 0.2) for label, subject in subjects.items()}
    group = space.plot("group", "", {"m": space.average(maps)}, "r")
    own = brain_plot("own", "", [MapRow("", maps["01"], subjects["01"])], "r")
    assert "false discovery rate of 5%" in group.caption
    for plot in (group, own):
        slices = [axes for axes in plot.figure.axes if axes.images]
        drawn = np.stack([axes.images[-1].get_array().filled(0) for axes in slices])
        columns = np.nonzero(drawn > 0.1)[2]
        assert len(columns) and columns.max() < drawn.shape[2] / 2
        assert {t.get_text(): t.get_position()[0] < 0.5 for t in slices[0].texts} == {
            "L": True,
            "R": False,
        }


def test_a_report_of_two_records_has_group_and_difference_maps():
    subjects = cropped_differently().values()
    first, dataset = mapped("a", subjects, lambda s: planted(s, 0.2))
    second, _ = mapped("b", subjects, lambda s: planted(s, 0.05, seed=1))
    page = report([first, second], "out", dataset).read_text()
    assert "Paired differences: the mean of 6 subjects, on the MNI152 template" in page
    difference = nib.load(f"out/maps/{DATASET}-difference.nii.gz")
    # Five standard errors of a mean of six differences.
    assert value_at(difference, LEFT_SPOT) == pytest.approx(0.15, abs=0.015)
    assert value_at(difference, (42, -24, 12)) == pytest.approx(0, abs=0.015)


def test_maps_save_as_nifti_or_gifti_where_there_is_geometry():
    volume, surface = in_volume("01"), on_surface("02")
    table = Subject("03", np.ones(2, bool), {}, None)
    result, dataset = mapped(
        "m",
        [volume, surface, table],
        lambda s: planted(s, 0.2) if s is volume else np.float32([0.25, 0.5]),
    )
    image, left, right = map(nib.load, save_maps(result, "maps", dataset))
    assert value_at(image, LEFT_SPOT) == pytest.approx(0.2, abs=0.025)
    assert set(left.agg_data()) == {0.25} and set(right.agg_data()) == {0.5}
    assert left.meta["AnatomicalStructurePrimary"] == "CortexLeft"
    other = replace(dataset, data_hash="other")
    with pytest.raises(DataError, match="no geometry"):
        save_maps(result, "maps", other)
    fewer_runs = {
        DATASET: result.datasets[DATASET].model_copy(
            update={"subset": True, "subjects": ["01", "02", "03"]}
        )
    }
    assert len(save_maps(result.model_copy(update={"datasets": fewer_runs}), "maps", other)) == 3


def test_a_map_goes_on_the_surface_on_slices_or_in_a_strip_and_marks_unscored_units():
    surface = brain_plot("", "", [MapRow("", np.float32([1, np.nan]), on_surface("1"))], "r")
    titles = [axes.get_title() for axes in surface.figure.axes if axes.name == "3d"]
    assert titles == ["Left, lateral", "Left, medial", "Right, lateral", "Right, medial"]
    volume = in_volume("2")
    plain = {"d/alignment/2": planted(volume, 0.2)}
    both = plain | {"d/beyond_low_level/2": np.where(np.arange(volume.n_units) % 15 < 5, 0, np.nan)}
    whole, outlined, hatched = (
        brain_plot("", "", map_rows(maps, "d", "alignment", subjects), "r")
        for maps, subjects in ((plain, {"2": volume}), (both, {"2": volume}), (both, {}))
    )
    assert "toward the score" not in whole.caption and not whole.figure.axes[-1].collections
    assert "outlined" in outlined.caption and outlined.figure.axes[-1].collections
    assert "No geometry" in hatched.caption and "Hatched" in hatched.caption
    assert len(hatched.figure.axes[0].collections[0].get_paths()) == volume.n_units / 15


def flattened(label):
    """3 pixels wide and 2 high, without the top right one. The last is mostly unit 2."""
    path = Path(f"{label}-flat.npz").absolute()
    weights = sparse.csr_array([[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1], [0.25, 0, 0.75]])
    Flatmap(weights, np.array([[1, 1], [1, 1], [1, 0]], bool)).save(path)
    regions = {name: np.arange(3) == unit for unit, name in enumerate("abc")}
    return Subject(label, np.ones(3, bool), regions, None, flatmap_file=path)


def drawn_image(plot):
    (axes,) = (axes for axes in plot.figure.axes if axes.images)
    return axes.images[-1].get_array().filled(np.nan)


def test_a_flatmap_has_its_width_first_and_its_origin_at_the_bottom_left():
    plot = brain_plot("", "", [MapRow("", np.float32([1, 2, 5]), flattened("1"))], "r")
    np.testing.assert_array_equal(drawn_image(plot), [[2, 5, np.nan], [1, np.nan, 4]])


def test_regions_are_named_and_never_blend_into_a_third():
    (plot,) = region_plots("", "", flattened("1"), ["a", "b", "c"])
    np.testing.assert_array_equal(drawn_image(plot), [[1, 2, np.nan], [0, np.nan, 2]])
    assert [text.get_text() for text in plot.figure.legends[0].texts] == ["a", "b", "c"]
    assert not list(region_plots("", "", replace(flattened("1"), flatmap_file=None), ["a"]))


def test_many_maps_go_in_parts_on_one_colour_scale():
    subject = flattened("1")
    rows = [MapRow(f"row {n}", np.full(3, n, np.float32), subject) for n in range(10)]
    plots = list(brain_plots("maps", "", rows, "r"))
    images = [axes.images[-1] for plot in plots for axes in plot.figure.axes if axes.images]
    assert [plot.name for plot in plots] == ["maps-1", "maps-2"]
    assert sorted(image.get_array().max() for image in images) == list(range(10))
    assert {image.norm.vmax for image in images} == {9}


def test_a_lone_vertex_shows_on_the_surface():
    path = Path("lone.npz").absolute()
    sparse.save_npz(path, sparse.csr_array(([1.0], ([5000], [0])), (2 * 10242, 1)))
    subject = Subject("1", np.ones(1, bool), {}, None, mapper_file=path)
    figure = brain_plot("", "", [MapRow("", np.float32([1]), subject)], "r").figure
    views = [axes.collections[0].get_facecolor() for axes in figure.axes if axes.name == "3d"]
    assert [int((view[:, 0] > view[:, 2]).sum()) for view in views] == [6, 6, 0, 0]
