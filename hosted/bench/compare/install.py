"""Installs packages in the cache, once."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .shell import CACHE, SLOW, note, output


def _cached(name: str, install: Callable[[Path], object]) -> Path:
    """An installation that was cut short has no stamp, and is begun again."""
    prefix = CACHE / name
    stamp = prefix / ".installed"
    if not stamp.exists():
        note(f"installing {name}")
        CACHE.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(prefix, ignore_errors=True)
        install(prefix)
        stamp.touch()
    return prefix


def _conda(prefix: Path, package: str) -> None:
    output(["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", package], timeout=SLOW)


def ucx() -> Path:
    """Returns the prefix of UCX."""
    if prefix := os.environ.get("UCX_PREFIX"):
        return Path(prefix).resolve()
    return _cached("ucx-1.22", lambda prefix: _conda(prefix, "ucx=1.22"))


def libfabric() -> Path:
    """Returns the prefix of libfabric."""

    def install(prefix: Path) -> None:
        _conda(prefix, "libfabric=2.6")
        # That package has no headers. Debian's are older, but libfabric keeps its ABI.
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            output(["apt-get", "download", "libfabric-dev"], cwd=scratch, timeout=SLOW)
            output(["dpkg", "-x", *scratch.glob("*.deb"), scratch])
            headers = scratch / "usr/include/rdma"
            shutil.copytree(headers, prefix / "include/rdma", dirs_exist_ok=True)

    if prefix := os.environ.get("FABRIC_PREFIX"):
        return Path(prefix).resolve()
    return _cached("libfabric-2.6", install)


def matplotlib() -> Path:
    """Returns a Python that has matplotlib."""

    def install(prefix: Path) -> None:
        output([sys.executable, "-m", "venv", prefix], timeout=SLOW)
        output([prefix / "bin/pip", "install", "matplotlib==3.10.*"], timeout=SLOW)

    return _cached("matplotlib-3.10", install) / "bin/python"
