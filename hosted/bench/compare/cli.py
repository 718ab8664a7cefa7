"""The options, and the order of a run."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from . import build, charts, instructions, tables
from .contenders import RIVALS
from .measure import measure
from .rows import ROWS, Row
from .shell import ROOT, Failure, note

INSTRUCTIONS = "instructions"
ROW_NAMES = (*(row.name for row in ROWS), INSTRUCTIONS)
PEER_NAMES = tuple(rival.name for rival in RIVALS)


def main() -> None:
    options = _options()
    try:
        if options.check:
            build.check()
        else:
            _compare(options)
    except Failure as failure:
        sys.exit(f"failed: {failure}")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__,
        epilog=f"Rows: {', '.join(ROW_NAMES)}. Peers: {', '.join(PEER_NAMES)}.",
    )
    add = parser.add_argument
    add("--only", type=_rows, metavar="ROWS", help="rows, or parts of their names: latency,rtrb")
    add("--peers", type=_peers, help="the contenders in the latency and stream rows: uct,ring")
    add("--targets", action="store_true", help="only what the table of targets needs")
    add("--rounds", type=int, default=13, help="samples of each contender (default: %(default)s)")
    add("--seconds", type=float, default=0.1, help="the time of a sample (default: %(default)s)")
    add("--commands", action="store_true", help="also print each command, with its best setting")
    add("--charts", type=Path, metavar="DIR", help="where charts go (default: docs, if all is run)")
    add("--check", action="store_true", help="only run rustfmt and clippy")
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.seconds <= 10:
        parser.error("--rounds is at least 1, and --seconds is above 0 and at most 10")
    if options.charts and not options.charts.is_dir():
        parser.error(f"{options.charts} is no directory")
    if not (options.only or options.peers or options.targets or options.charts):
        options.charts = ROOT / "docs"
    return options


def _rows(words: str) -> set[str]:
    chosen: set[str] = set()
    for word in words.split(","):
        names = {name for name in ROW_NAMES if word in (name, *name.split("-"))}
        if not names:
            raise argparse.ArgumentTypeError(f"no row is called {word}")
        chosen |= names
    return chosen


def _peers(words: str) -> set[str]:
    chosen = set(words.split(","))
    if unknown := chosen.difference(PEER_NAMES):
        raise argparse.ArgumentTypeError(f"no peer is called {', '.join(unknown)}")
    return chosen


def _narrow(row: Row, options: argparse.Namespace) -> Row:
    rivals = tuple(target.rival for target in row.targets) if options.targets else row.rivals
    if options.peers and row.is_common:
        rivals = tuple(rival for rival in rivals if rival.name in options.peers)
    return replace(row, rivals=rivals)


def _compare(options: argparse.Namespace) -> None:
    names = options.only or set(ROW_NAMES)
    rows = [_narrow(row, options) for row in ROWS if row.name in names]
    rows = [row for row in rows if row.targets or not options.targets]
    # No compiler may run between two samples.
    for row in rows:
        for contender in (row.ours, *row.rivals):
            for setting in contender.settings(row.test, row.size):
                build.program(setting.program)

    results: tables.Results = {}
    for row in rows:
        note(f"measuring {row.name}")
        results[row] = measure(row, options.rounds, options.seconds)

    sections = [tables.targets(results), tables.limits(results)]
    sections += [tables.everyone(results, test) for test in ("latency", "stream")]
    if options.commands:
        sections.append(tables.commands(results))
    print(*sections, sep="", end="", flush=True)
    if INSTRUCTIONS in names and not options.targets:
        print(instructions.report(), end="", flush=True)
    if options.charts:
        charts.draw(results, options.charts)
    if any(None in outcomes.values() for outcomes in results.values()):
        raise Failure("some contenders gave no figure")
