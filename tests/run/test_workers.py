"""A Dask worker on loopback, under the nanny that `dask worker` starts by default."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import patch

import pytest
import torch
from distributed import Client, LocalCluster, get_worker

import brainbench
from brainbench.errors import BrainbenchError
from brainbench.run import execution
from brainbench.run.execution import Stages
from brainbench.run.features import ModelFeatures


@pytest.fixture(scope="module")
def stages():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        patch.dict(os.environ, OMP_NUM_THREADS="2", MKL_NUM_THREADS="1"),
        LocalCluster(1, 1, scheduler_kwargs={"allowed_failures": 0}, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield Stages(client.get_executor(pure=False))


def test_a_worker_has_the_threads_asked_for_and_never_pauses(stages):
    jobs = [
        lambda: torch.get_num_threads(),
        lambda: get_worker().memory_manager.memory_pause_fraction,
    ]
    assert stages.run("load", jobs) == [2, False]


def test_a_worker_with_other_versions_is_refused(stages, home):
    with pytest.raises(BrainbenchError, match="same versions"):
        stages.executor.submit(execution._on_worker, int, str(home), ["other"]).result()


def test_a_job_that_kills_its_worker_names_the_memory_limit(stages):
    with pytest.raises(BrainbenchError, match="--memory-limit 0"):
        stages.run("load", [partial(os._exit, 1)])


def test_workers_get_a_story_each_and_a_lone_process_reads_them_together(tiny, monkeypatch):
    sizes, original = [], ModelFeatures._read

    def counted(self, stimuli, *arguments, **options):
        sizes.append(len(stimuli))
        original(self, stimuli, *arguments, **options)

    monkeypatch.setattr(ModelFeatures, "_read", counted)
    with ThreadPoolExecutor(1) as executor:
        brainbench.evaluate(tiny("gpt2"), "demo-en", tasks=["alignment"], executor=executor)
    brainbench.evaluate(tiny("bert"), "demo-en", tasks=["alignment"])
    assert sizes == [1] * 5 + [5]
