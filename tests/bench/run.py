#!/usr/bin/env python3
"""Times the release binary as a whole process, and holds each figure against its target. Linux only.

usage: tests/bench/run.py [--binary PATH] [--repeat N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent


@dataclass
class Sample:
    wall: float
    cpu: float
    peak_mb: float
    written_mb: float
    run_id: str


@dataclass
class Case:
    name: str
    calls: int
    shape: str = "fan-out"
    text: str = "template"
    concurrency: int = 8
    resume: bool = False
    wall_target: float | None = None
    memory_target: float | None = None


CASES = [
    Case("one call", 1, wall_target=0.025),
    Case("1,000 calls", 1_000),
    Case("10,000 calls", 10_000, wall_target=0.4, memory_target=150),
    Case("10,000 calls, 64 at once", 10_000, concurrency=64),
    Case("100,000 calls", 100_000),
    Case("a chain of 2,000", 2_000, shape="chain"),
    Case("resume 10,000 reused calls", 10_000, resume=True, wall_target=0.35),
    Case("10,000 calls of noise", 10_000, text="noise"),
    Case("resume 10,000 calls of noise", 10_000, text="noise", resume=True),
    Case("1,000 calls of noise", 1_000, text="noise"),
    Case("100,000 calls of noise", 100_000, text="noise"),
]


def measure(binary: Path, home: str, arguments: list[str], case: Case) -> Sample:
    """Runs one command, and checks that every call got its own reply."""
    with tempfile.TemporaryFile() as out:
        began = time.perf_counter()
        process = subprocess.Popen(
            [binary, *arguments, "--json"],
            cwd=home,
            env={"CONVOKE_HOME": home},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=subprocess.DEVNULL,
        )
        # Left unreaped for a moment, since its IO counters go with it.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        wall = time.perf_counter() - began
        counters = dict(line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines())
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"{case.name}: convoke {' '.join(arguments)} exited with {process.returncode}")
        out.seek(0)
        run = json.load(out)
    reused = case.calls if arguments[0] == "resume" else 0
    if (run["result"], run["counts"]["reused"]) != (case.calls, reused):
        sys.exit(f"{case.name}: wrong result: {run}")
    cpu = usage.ru_utime + usage.ru_stime
    return Sample(wall, cpu, usage.ru_maxrss * 1024 / 1e6, int(counters["wchar"]) / 1e6, run["runId"])


def sample(binary: Path, case: Case) -> Sample:
    """Each sample starts from an empty home, so it pays for creating the database too."""
    with tempfile.TemporaryDirectory(prefix="convoke-bench-") as home:
        args = json.dumps({"calls": case.calls, "shape": case.shape, "text": case.text})
        limits = ["--max-agents", str(case.calls), "--concurrency", str(case.concurrency)]
        first = measure(binary, home, ["run", str(HERE / "calls.js"), "--dry-run", "--args", args, *limits], case)
        return measure(binary, home, ["resume", first.run_id], case) if case.resume else first


def against(value: float, target: float | None, unit: str) -> str:
    return "" if target is None else f"{'under' if value < target else 'OVER'} {target} {unit}"


def release_binary(given: Path | None) -> Path:
    if not given:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return (given or ROOT / "target/release/convoke").resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="skip the build and time this binary")
    parser.add_argument("--repeat", type=int, default=9, help="the median of this many processes is shown")
    options = parser.parse_args()
    binary = release_binary(options.binary)

    print("| case | wall s | CPU s | peak MB | written MB | written KB a call | target |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for case in CASES:
        samples = [sample(binary, case) for _ in range(options.repeat)]
        wall, cpu, peak, written = (
            statistics.median(getattr(it, field) for it in samples) for field in ("wall", "cpu", "peak_mb", "written_mb")
        )
        targets = ", ".join(filter(None, [against(wall, case.wall_target, "s"), against(peak, case.memory_target, "MB")]))
        per_call = written * 1000 / case.calls
        print(f"| {case.name} | {wall:.3f} | {cpu:.3f} | {peak:.0f} | {written:.1f} | {per_call:.1f} | {targets} |", flush=True)


if __name__ == "__main__":
    main()
