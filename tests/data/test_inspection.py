"""`data check`: the clock of the words, and each subject against the others."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brainbench.data.bids.installation import SubjectSource, install
from brainbench.data.bids.manifest import Manifest
from brainbench.data.bids.writer import Grid, SubjectData
from brainbench.data.dataset import Run
from brainbench.data.inspection import inspect_dataset
from brainbench.data.shared_response import summaries
from brainbench.data.subject_lags import shifted_subjects
from brainbench.data.timing import judge, lag_curve
from brainbench.datasets.catalog import open_datasets
from brainbench.stimulus import Stimulus
from tests.support.planted import autocorrelated, make_cohort, make_dataset, make_runs
from tests.support.releases import response

N_VOLUMES, MARGIN = 300, 20
RUNS = make_runs(np.random.default_rng(0), [N_VOLUMES] * 2)


def listeners(shifts, seed=0, strength=0.5):
    """Each mixes the same three time courses into units of its own, `shift` volumes late."""
    generator = np.random.default_rng(seed)
    shared = [autocorrelated(generator, (N_VOLUMES + 2 * MARGIN, 3)) for _ in RUNS]
    bold = []
    for shift in shifts:
        mixing = strength * generator.standard_normal((3, generator.integers(4, 30))) / np.sqrt(3)
        signals = [courses[MARGIN - shift :][:N_VOLUMES] @ mixing for courses in shared]
        drift = np.linspace(900, 930, N_VOLUMES)[:, None]
        bold.append([s + autocorrelated(generator, s.shape) + drift for s in signals])
    return bold


def clear_shifts(dataset):
    found = [lag for group in summaries(dataset) for lag in shifted_subjects(group, 2.0)]
    return {lag.label: lag.volumes for lag in found if lag.is_clear}


def installed(runs, bold):
    def source(number, arrays):
        pairs = [(run, array[None]) for run, array in zip(runs, arrays, strict=True)]
        return SubjectSource(str(number), lambda: SubjectData(pairs, Grid.flat(arrays[0].shape[1])))

    manifest = Manifest(name="lab", importer="files", importer_version=1, simulated=True)
    return install(manifest, {f"{n:02}": source(n, arrays) for n, arrays in enumerate(bold, 1)})


def planted(lag):
    onsets, generator = RUNS[0].stimulus.onsets, np.random.default_rng(1)
    return response(generator, onsets, N_VOLUMES, 2.0, np.arange(12) < 6, lag)


@pytest.mark.parametrize(("lag", "verdict"), [(2, "plausible"), (12, "wrong")])
def test_the_clock_is_found_under_drift_motion_censoring_and_dead_units(lag, verdict):
    motion = np.random.default_rng(2).standard_normal((N_VOLUMES, 1))
    bold = (planted(lag) + 50 * motion + np.linspace(9000, 9900, N_VOLUMES)[:, None]).astype("f4")
    bold[:, -1], bold[3, -2] = 7, np.nan
    run = replace(RUNS[0], censored=tuple(range(0, N_VOLUMES, 7)))
    curves = []
    for value in (np.nan, 1e6):
        bold[list(run.censored)] = value
        curves.append(lag_curve(run, bold, [motion]))
    assert np.array_equal(*curves)
    timing = judge(curves[0], 2.0)
    assert (timing.lag_seconds, timing.verdict) == (2 * lag, verdict)


def test_a_long_run_is_checked_in_stretches_even_if_one_is_all_censored(monkeypatch):
    monkeypatch.setattr("brainbench.data.timing._LONGEST_STRETCH_SECONDS", N_VOLUMES * 2 / 4)
    bold = (planted(2) + np.linspace(9000, 9900, N_VOLUMES)[:, None]).astype("f4")
    run = replace(RUNS[0], censored=tuple(range(N_VOLUMES // 4)))
    assert judge(lag_curve(run, bold), 2.0).lag_seconds == 4


def test_censored_rows_do_not_make_units_dead(cli):
    bold = planted(2)
    bold[[4, 90]] = np.nan
    out = cli("data", "check", installed(RUNS[:1], [[bold]])).out
    assert "2 of 300 rows are censored" in out and "(plausible)" in out and "dead" not in out


def test_sentences_have_no_timing_to_test(cli):
    stimulus = Stimulus.of_sentences([["A", f"{n}."] for n in range(80)], "abcd" * 20, "en")
    bold = np.random.default_rng(0).standard_normal((2, 1, 80, 4))
    out = cli("data", "check", installed([Run("read", stimulus, range(80))], bold)).out
    assert "Passages" in out and not any(word in out for word in ("Timing", "TR ", "Note"))


def test_check_names_shifted_subjects_and_the_way_out(cli):
    root = installed(RUNS, listeners([0, 5, 0, 0, -3, 0]))
    out = cli("data", "check", root, fails="problems").out
    assert "sub-02 (5 volumes later), sub-05 (3 volumes earlier)" in out
    assert "--shift 02=5 --shift 05=-3" in out and "--exclude" in out and "--subjects" in out
    cli("data", "check", root, "--subjects", "01", "03", "04", "06")


@settings(max_examples=10)
@given(st.lists(st.integers(2, 11) | st.integers(-11, -2), min_size=3, max_size=3), st.data())
def test_a_third_of_the_subjects_are_found_by_any_shift(shifts, data):
    everyone = data.draw(st.permutations([*shifts, *[0] * 6]))
    dataset = make_dataset(make_cohort(RUNS, listeners(everyone)))
    assert clear_shifts(dataset) == {f"{n:02}": s for n, s in enumerate(everyone, 1) if s}


def test_of_two_subjects_who_disagree_the_second_is_named():
    dataset = make_dataset(make_cohort(RUNS, listeners([0, 6], strength=1)))
    assert clear_shifts(dataset) == {"02": 6}


def test_a_scan_that_starts_early_with_its_words_is_not_shifted():
    bold = listeners([0, 0, 0, 7, 7], strength=1)
    later = [
        replace(run, name=f"other {n}", stimulus=replace(run.stimulus, onsets=onsets + 14))
        for n, run in enumerate(RUNS)
        for onsets in [run.stimulus.onsets]
    ]
    dataset = make_dataset(
        make_cohort(RUNS, bold[:3]),
        make_cohort(later[::-1], [bold[3][::-1]], first_label=4),
        make_cohort(RUNS[:1], [bold[4][:1]], first_label=5),
    )
    assert clear_shifts(dataset) == {"05": 7}


@pytest.mark.parametrize("n_subjects", [2, 3, 9])
def test_noise_with_spikes_raises_no_alarm(n_subjects):
    for seed in range(8):
        generator, bold = np.random.default_rng(seed), listeners([0] * n_subjects, seed, strength=0)
        spiky = [[b + 10 * (generator.random((N_VOLUMES, 1)) < 0.01) for b in bs] for bs in bold]
        assert not inspect_dataset(make_dataset(make_cohort(RUNS, spiky))).problems


def test_a_copy_is_found_though_rounded_rescaled_and_reordered():
    bold = listeners([0, 0])
    bold.append([(3 * run[:, ::-1] - 100).round(2) for run in bold[0]])
    (problem,) = inspect_dataset(make_dataset(make_cohort(RUNS, bold))).problems
    assert problem.startswith("sub-01 and sub-03 have the same BOLD")


def test_a_summary_stays_small_however_long_the_study():
    generator = np.random.default_rng(0)
    runs = make_runs(generator, [500] * 8)
    bold = generator.standard_normal((2, 8, 500, 100), np.float32)
    (group,) = summaries(make_dataset(make_cohort(runs, bold)))
    assert all(summary.nbytes < 10**6 for summary in group.values())


@pytest.mark.parametrize("name", ["alice", "lebel-pcs"])
def test_real_listeners_raise_no_alarm(cli, real_data, name):
    cli("data", "get", name, "--source", real_data / name.replace("-", "_"))
    findings = inspect_dataset(open_datasets(name)[0])
    assert findings.timing.verdict == "plausible" and not findings.problems + findings.remarks
