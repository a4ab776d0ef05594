"""Where brainbench keeps things, how it writes them safely, and how it fingerprints them."""

import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from platformdirs import user_data_path

from brainbench.errors import StorageError

# File clocks are coarse: a younger file could change again without a new timestamp.
_SETTLED_SECONDS = 2.0
_WORTH_REMEMBERING_BYTES = 1 << 20


def home_dir() -> Path:
    configured = os.environ.get("BRAINBENCH_HOME")
    return Path(configured).expanduser().absolute() if configured else user_data_path("brainbench")


def datasets_dir() -> Path:
    return home_dir() / "datasets"


def cache_dir() -> Path:
    configured = os.environ.get("BRAINBENCH_CACHE")
    return Path(configured).expanduser().absolute() if configured else home_dir() / "cache"


@contextmanager
def empty_cache() -> Iterator[None]:
    """Use a new cache inside the block, and delete it afterwards."""
    usual = cache_dir()
    usual.mkdir(parents=True, exist_ok=True)
    configured = os.environ.get("BRAINBENCH_CACHE")
    with tempfile.TemporaryDirectory(dir=usual) as os.environ["BRAINBENCH_CACHE"]:
        try:
            yield
        finally:
            os.environ["BRAINBENCH_CACHE"] = configured or ""


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a new folder, that becomes `path` only on success."""
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise StorageError(
            f"could not write {path}: {error.strerror or error}.\n"
            "Check the free space and the permissions there, then run the command again."
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def digest(*parts: object) -> str:
    """SHA-256 of JSON-serialisable values; the same on every machine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """SHA-256 of a file. That of a large one is remembered until the file is touched."""
    stat = path.stat()
    signature = (str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    memo = cache_dir() / "checksums" / digest(signature)
    with suppress(OSError, ValueError):
        checksum, seal = memo.read_text(encoding="ascii").split()
        if seal == digest(checksum):
            return checksum
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if stat.st_size >= _WORTH_REMEMBERING_BYTES and time.time() - stat.st_ctime > _SETTLED_SECONDS:
        write_text(memo, f"{checksum} {digest(checksum)}")
    return checksum


@cache
def code_digest(*parts: str) -> str:
    """Fingerprint of these subpackages' source, so that no cache outlives the code behind it."""
    root = Path(__file__).parent
    sources = [*root.glob("*.py"), *(p for part in parts for p in (root / part).rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()
