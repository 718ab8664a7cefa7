"""Where things are, and how programs are run."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lapwing"

# Seconds for a build or a download.
SLOW = 1800


class Failure(Exception):
    """A program failed, or ran out of time."""


def output(
    command: Sequence[object],
    env: Mapping[str, str] | None = None,
    *,
    cwd: Path | None = None,
    stdin: str = "",
    timeout: float = 90,
) -> str:
    """Runs `command`, with `env` added to the environment, and returns what it prints."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(f"{shlex.join(words)}: {error}") from error
    if done.returncode != 0:
        said = (done.stdout + done.stderr).strip()
        raise Failure(f"{shlex.join(words)}: status {done.returncode}\n{said}")
    return done.stdout


def note(text: str) -> None:
    """Reports progress, apart from the Markdown."""
    print(text, file=sys.stderr, flush=True)
