"""Settings of the native libraries under torch and NumPy. They change speed, and no result."""

import ctypes
import os
import sys
from pathlib import Path

# glibc's names for two settings of malloc.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_libraries() -> None:
    """A library reads its variable once, so this must come before its first use."""
    # OpenBLAS's idle threads would spin on the cores that torch's threads need next.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Fresh memory costs a page fault for every 4 kB. So large tensors get huge pages, and the
    # memory of a batch's activations is kept for the next batch.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
