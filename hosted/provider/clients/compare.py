"""Times ping-pongs over two providers in turn, and prints a table. `speed` runs it."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median, quantiles

OURS, THEIRS = "lapwing", "shm"
LIMIT_SECONDS = 120
CORES = sorted(os.sched_getaffinity(0))[:2]
PORTS = count(7400)

# One-way times in microseconds, by the size of the message.
Times = dict[int, float]


def environment(libraries: Path, provider: str) -> dict[str, str]:
    path = filter(None, [str(libraries.resolve()), os.environ.get("LD_LIBRARY_PATH")])
    return os.environ | {"LD_LIBRARY_PATH": ":".join(path), "FI_PROVIDER": provider}


def output(command: list[str], env: dict[str, str] | None = None) -> str:
    return subprocess.check_output(
        command, env=env, stdin=subprocess.DEVNULL, text=True, timeout=LIMIT_SECONDS
    )


def fi_pingpong(libraries: Path, provider: str) -> Times:
    env, port = environment(libraries, provider), str(next(PORTS))
    command = ["fi_pingpong", "-p", provider, "-e", "rdm", "-S", "8", "-I", "500000"]
    first, second = (["taskset", "-c", str(core), *command] for core in CORES)
    server = subprocess.Popen([*first, "-B", port], env=env, stdout=subprocess.DEVNULL)
    deadline = time.monotonic() + LIMIT_SECONDS
    while not output(["ss", "-Hltn", f"sport = {port}"]):
        if server.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"fi_pingpong did not start over {provider}.")
        time.sleep(0.02)
    heading, row = output([*second, "-P", port, "127.0.0.1"], env).splitlines()[-2:]
    if server.wait(LIMIT_SECONDS) != 0:
        sys.exit(f"fi_pingpong failed over {provider}.")
    return {8: float(dict(zip(heading.split(), row.split()))["usec/xfer"])}


def mpi_pingpong(out: Path, mpiexec: str, provider: str) -> Times:
    binding = f"user:{CORES[0]},{CORES[1]}"
    command = [mpiexec, "-launcher", "fork", "-bind-to", binding, "-n", "2", str(out / "pingpong")]
    lines = output(command, environment(out / "2", provider)).splitlines()
    return {int(size): float(micros) for size, micros in map(str.split, lines)}


def main(out: Path, mpiexec: str, rounds: int) -> None:
    if len(CORES) < 2 or rounds < 2:
        sys.exit("This needs two cores, and at least two rounds.")
    # Each has the highest ratio of our time to theirs that meets its target.
    programs = [
        ("`fi_pingpong`, libfabric 1.17", 0.6, partial(fi_pingpong, out / "1")),
        ("`fi_pingpong`, libfabric 2", 0.6, partial(fi_pingpong, out / "2")),
        ("MPICH ping-pong", 1.0, partial(mpi_pingpong, out, mpiexec)),
    ]
    samples: dict[tuple[str, float, int], list[tuple[float, float]]] = defaultdict(list)
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        order = (OURS, THEIRS) if number % 2 else (THEIRS, OURS)
        for name, target, measure in programs:
            times = {provider: measure(provider) for provider in order}
            for size, micros in times[OURS].items():
                samples[name, target, size].append((micros, times[THEIRS][size]))

    print(f"| Program | Bytes | `{OURS}`, µs | `{THEIRS}`, µs | Ratio (quartiles) | Target | |")
    print("|---|---|---|---|---|---|---|")
    for (name, target, size), pairs in samples.items():
        ours, theirs = map(median, zip(*pairs))
        low, ratio, high = quantiles((a / b for a, b in pairs), method="inclusive")
        print(
            f"| {name} | {size:,} | {ours:.2f} | {theirs:.2f} "
            f"| {ratio:.2f} ({low:.2f} to {high:.2f}) "
            f"| ≤ {target} | {'met' if ratio <= target else 'missed'} |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
