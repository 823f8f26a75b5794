"""What is measured, and what it is held against."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal


class BenchError(Exception):
    """A process failed, or gave a wrong result."""


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise BenchError(f"{what}: {got!r} in place of {wanted!r}")


# Each figure's name and unit in print.
FIGURES = {
    "wall": ("wall time", "s"),
    "cpu": ("CPU", "s"),
    "peak_mb": ("memory", "MB"),
    "excess": ("time over the ideal", "s"),
    "call_us": ("time a call", "µs"),
    "agent_cpu_ms": ("CPU an agent", "ms"),
    "agent_mb": ("memory an agent", "MB"),
    "p50_ms": ("control calls at p50", "ms"),
    "p99_ms": ("control calls at p99", "ms"),
    "threads": ("in the coordinator", "threads"),
    "files": ("and", "open files"),
    "restart": ("time to restart", "s"),
    "written_mb": ("written", "MB"),
    "turn_kb": ("saved a turn", "KB"),
    "left_kb": ("left in Redis", "KB"),
}


@dataclass
class Sample:
    figures: dict[str, float] = field(default_factory=dict)
    # Each process's share of `cpu` and `peak_mb`.
    processes: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    """`system`'s figure is `bound` times better than `other`'s, within `bound` times of it, or under `bound`."""

    system: str
    figure: str
    rule: Literal["better", "within", "under"]
    bound: float
    other: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    # How to take one sample of each system, from a fresh start.
    systems: dict[str, Callable[[], Sample]]
    targets: list[Target] = field(default_factory=list)
    repeat: int = 5
    # The figures to draw.
    plotted: tuple[str, ...] = ()


@dataclass
class Result:
    row: Row
    samples: dict[str, list[Sample]]

    def values(self, system: str, figure: str) -> list[float]:
        return [it.figures[figure] for it in self.samples[system]]

    def median(self, system: str, figure: str) -> float:
        return statistics.median(self.values(system, figure))

    def targets(self) -> list[Target]:
        """Those whose systems were measured."""
        return [it for it in self.row.targets if {it.system, it.other or it.system} <= self.samples.keys()]

    def score(self, target: Target) -> float:
        """What the target's bound applies to: a ratio of medians, or else the median."""
        own = self.median(target.system, target.figure)
        if target.rule == "under":
            return own
        other = self.median(target.other, target.figure)
        return other / own if target.rule == "better" else own / other

    def meets(self, target: Target) -> bool:
        score = self.score(target)
        return score >= target.bound if target.rule == "better" else score < target.bound
