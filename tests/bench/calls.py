"""Rows of calls that do no work, which leaves the cost of the queue itself."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import queues
from convoke import MODES, Convoke, Mode, started
from figures import Row, Sample, Target, expect
from processes import HERE
from queues import Plan

FAN_OUT = Plan(10_000, 64)
BATCH = 10_000


def dry_run(convoke: Convoke, plan: Plan, text: str = "template") -> Any:
    """A chain is a plan of one call at once."""
    args: dict[str, object] = {"calls": plan.calls, "text": text, "batch": 1 if plan.at_once == 1 else BATCH}
    flags = ["--dry-run", "--dry-run-delay", f"{plan.delay_ms}ms", "--workspace"]
    run = convoke.run(
        HERE / "calls.js", args, plan.calls, plan.at_once, *flags, "none" if convoke.redis_port else "shared"
    )
    expect("right results", run["result"], plan.calls)
    return run


def sample(binary: Path, mode: Mode, plan: Plan, text: str = "template") -> Sample:
    with started(binary, mode, plan.at_once) as convoke:
        dry_run(convoke, plan.warm_up())
        convoke.settle()
        kept = convoke.bytes_in_redis() if mode == "team" else 0
        with convoke.timed() as timed:
            dry_run(convoke, plan, text)
        if mode == "team":
            timed.figures["left_kb"] = (convoke.bytes_in_redis() - kept) / 1000
        else:
            timed.figures["written_mb"] = convoke.processes[-1].usage().written_mb
        return timed


def first_call(binary: Path) -> Sample:
    """From an empty home, so it pays for creating the database too."""
    with started(binary, "local", 1) as convoke, convoke.timed() as timed:
        dry_run(convoke, Plan(1, 1))
    return timed


def resume(binary: Path, text: str) -> Sample:
    with started(binary, "local", FAN_OUT.at_once) as convoke:
        first = dry_run(convoke, FAN_OUT, text)
        with convoke.timed() as timed:
            second = convoke.command("resume", first["runId"])
        expect("right and reused results", (second["result"], second["counts"]["reused"]), (FAN_OUT.calls,) * 2)
        return timed


def deriving(figure: str, from_wall: Callable[[float], float], take: Callable[[], Sample]) -> Sample:
    taken = take()
    taken.figures[figure] = from_wall(taken.figures["wall"])
    return taken


def rows(binary: Path) -> list[Row]:
    def everyone(plan: Plan) -> dict[str, Callable[[], Sample]]:
        ours = {f"Convoke {mode}": partial(sample, binary, mode, plan) for mode in MODES}
        return {**ours, **{name: partial(queues.sample, queue, plan) for name, queue in queues.QUEUES.items()}}

    def per_call(mode: Mode, calls: int) -> Callable[[], Sample]:
        take = partial(sample, binary, mode, Plan(calls, FAN_OUT.at_once))
        return partial(deriving, "call_us", lambda wall: wall / calls * 1e6, take)

    team, local = "Convoke team", "Convoke local"
    thrice = [Target(team, figure, "better", 3, "BullMQ") for figure in ("wall", "cpu")]
    local_keeps_up = Target(local, "wall", "better", 1, team)
    waiting = everyone(Plan(2_000, 1_000, delay_ms=1_000))
    return [
        Row(
            "fan-out",
            "10,000 calls, 64 at once",
            everyone(FAN_OUT),
            [*thrice, Target(team, "peak_mb", "better", 2, "BullMQ"), local_keeps_up],
            plotted=("wall", "cpu", "peak_mb"),
        ),
        Row("chain", "A chain of 2,000", everyone(Plan(2_000, 1)), [*thrice, local_keeps_up], plotted=("wall", "cpu")),
        Row(
            "waiting",
            "2,000 one-second calls, 1,000 at once",
            {name: partial(deriving, "excess", lambda wall: wall - 2, take) for name, take in waiting.items()},
            [Target(team, "excess", "better", 3, "BullMQ")],
            repeat=3,
            plotted=("excess",),
        ),
        Row(
            "noise",
            "10,000 calls that do not compress",
            {f"Convoke {mode}": partial(sample, binary, mode, FAN_OUT, "noise") for mode in MODES},
            repeat=3,
        ),
        Row("start", "One call, from an empty home", {local: partial(first_call, binary)}),
        Row(
            "resume",
            "Resume 10,000 reused calls",
            {local: partial(resume, binary, "template"), f"{local}, noise": partial(resume, binary, "noise")},
            repeat=3,
        ),
        Row(
            "million",
            "1,000,000 calls, in batches of 10,000",
            {
                f"Convoke {mode}{suffix}": per_call(mode, calls)
                for mode in MODES
                for suffix, calls in (("", 1_000_000), (", 10,000 calls", BATCH))
            },
            [
                target
                for it in (team, local)
                for target in (
                    Target(it, "call_us", "within", 1.5, f"{it}, 10,000 calls"),
                    Target(it, "peak_mb", "under", 1_000),
                )
            ],
            repeat=1,
        ),
    ]
