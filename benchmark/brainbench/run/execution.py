"""Where jobs run: in this process, or on any executor whose workers share its files."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from brainbench.errors import BrainbenchError, UsageError, first_line
from brainbench.files import cache_dir
from brainbench.models.source import ModelSource
from brainbench.run.cache import DEPENDENCIES

Value = TypeVar("Value")
_CONNECT_SECONDS = 20
# A job uses every core and the one resident model, so a worker's threads take turns.
_one_job_at_a_time = threading.Lock()


@dataclass
class Stages:
    """Runs one model's jobs stage by stage, and adds up how long each stage took."""

    executor: Executor | None
    timings: dict[str, float] = field(default_factory=dict)

    def run(self, stage: str, jobs: Sequence[Callable[[], Value]]) -> list[Value]:
        start = time.perf_counter()
        if self.executor is None:
            values = [job() for job in jobs]
        else:
            context = (str(cache_dir()), _installation())
            futures = [self.executor.submit(_on_worker, job, *context) for job in jobs]
            wait(futures)
            values = [_result(future) for future in futures]
        if jobs:
            self.timings[stage] = round(self.timings.get(stage, 0) + time.perf_counter() - start, 2)
        return values

    def place(self, source: ModelSource) -> ModelSource:
        """The source, tied to the hardware of the workers, which this process may lack."""
        (placed,) = self.run("load", [source.placed])
        return placed


def _result(future: Future[Value]) -> Value:
    if type(future.exception()).__name__ == "KilledWorker":
        raise BrainbenchError(
            "a job killed every Dask worker that tried it, most likely for want of memory.\n"
            "With --nthreads 1, Dask allows a worker one core's share: start it with "
            "--memory-limit 0."
        ) from future.exception()
    return future.result()


def _installation() -> list[str]:
    return [dependencies.fingerprint() for dependencies in DEPENDENCIES.values()]


def _on_worker(job: Callable[[], Any], cache: str, installation: list[str]) -> Any:
    with _one_job_at_a_time:
        os.environ["BRAINBENCH_CACHE"] = cache
        if installation != _installation():
            raise BrainbenchError(
                "a worker runs another version of brainbench, or of a library that it computes "
                "with.\nInstall the same versions everywhere."
            )
        _use_workers_cores()
        return job()


def _use_workers_cores() -> None:
    """Undo the defaults of Dask that suit many small tasks and not one large one."""
    if "distributed" not in sys.modules:
        return
    import scipy.linalg  # noqa: F401
    import torch
    from distributed import get_worker
    from threadpoolctl import threadpool_limits

    try:
        worker = get_worker()
    except ValueError:
        return
    # The resident model keeps memory high, so a worker that paused for it would never resume.
    worker.memory_manager.memory_pause_fraction = False
    if worker.nanny:
        # The nanny allows MKL and SciPy's OpenBLAS one thread, whatever OMP_NUM_THREADS says.
        asked = os.environ.get("OMP_NUM_THREADS", "")
        torch.set_num_threads(max(worker.state.nthreads, int(asked) if asked.isdigit() else 1))
        threadpool_limits(torch.get_num_threads(), "blas")


@contextmanager
def dask_executor(address: str | None) -> Iterator[Executor | None]:
    """An executor on a running Dask scheduler; None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError(
            '--scheduler needs Dask. In the checkout: pip install ".[cluster]"'
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {first_line(error)}") from error
    with client:
        yield client.get_executor(pure=False)
