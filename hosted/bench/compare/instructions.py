"""Instruction counts, which unlike times do not depend on what else the machine is doing."""

import re
import tempfile
from pathlib import Path

from . import build
from .shell import Failure, output
from .tables import table

# Both have as many digits, so that they take as long to parse.
COUNTS = (10_000, 20_000)
SIZES = (8, 64)
# Each with its name in `count`, and the sizes that it has.
OPERATIONS = (
    ("Send, ring", "ring-send", SIZES),
    ("Receive, ring", "ring-receive", SIZES),
    ("Send, endpoint", "endpoint-send", SIZES),
    ("Receive, endpoint", "endpoint-receive", SIZES),
    ("Flush of a message that has been taken", "endpoint-flush", SIZES),
    ("Allocate, fill and release an SCB", "pool-cycle", (64,)),
)


def report() -> str:
    """Returns the table. A count includes the few instructions of the loop around it."""
    lines = (
        [title, *(f"{_each(name, size):.0f}" if size in sizes else "" for size in SIZES)]
        for title, name, sizes in OPERATIONS
    )
    return table("Instructions", ["Operation", *(f"{size} B" for size in SIZES)], lines)


def _each(operation: str, size: int) -> float:
    few, many = (_total(operation, size, count) for count in COUNTS)
    return (many - few) / (COUNTS[1] - COUNTS[0])


def _total(operation: str, size: int, count: int) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        profile = Path(scratch) / "profile"
        callgrind = ["valgrind", "--tool=callgrind", "--vgdb=no", f"--callgrind-out-file={profile}"]
        output([*callgrind, build.program("count"), operation, size, count])
        total = re.search(r"^summary: (\d+)", profile.read_text(), re.MULTILINE)
    if not total:
        raise Failure("callgrind wrote no summary")
    return int(total[1])
