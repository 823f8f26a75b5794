"""Results as Markdown tables and as JSON."""

import math
from dataclasses import asdict

from figures import FIGURES, Result, Target

COLUMNS = ("wall", "cpu", "peak_mb")


def rounded(value: float) -> str:
    """To three significant digits, but never to tens."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0}f}"


def quantity(figure: str, value: float) -> str:
    return f"{rounded(value)} {FIGURES[figure][1]}"


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def target_cells(result: Result, target: Target) -> list[str]:
    own = quantity(target.figure, result.median(target.system, target.figure))
    if target.rule == "under":
        against, ratio, wanted = "", "", f"under {target.bound:,g} {FIGURES[target.figure][1]}"
    else:
        against = f"{target.other}: {quantity(target.figure, result.median(target.other, target.figure))}"
        ratio = f"{result.score(target):.2f}x"
        wanted = f"{target.bound:g}x better" if target.rule == "better" else f"within {target.bound:g}x"
    met = "yes" if result.meets(target) else "**no**"
    return [target.system, FIGURES[target.figure][0], own, against, ratio, wanted, met]


def targets_table(results: list[Result]) -> list[str]:
    lines = [
        "| work | system | figure | measured | against | ratio | target | met |",
        "|---|---|---|--:|---|--:|---|---|",
    ]
    for result in results:
        for index, target in enumerate(result.targets()):
            lines.append(line("" if index else result.row.work, *target_cells(result, target)))
    return lines


def figures_table(results: list[Result]) -> list[str]:
    lines = ["| work | system | samples | wall s | CPU s | peak MB | also |", "|---|---|--:|--:|--:|--:|---|"]
    for result in results:
        for index, (system, samples) in enumerate(result.samples.items()):
            medians = {figure: result.median(system, figure) for figure in samples[0].figures}
            common = [rounded(medians.pop(it)) if it in medians else "" for it in COLUMNS]
            others = "; ".join(f"{FIGURES[it][0]} {quantity(it, value)}" for it, value in medians.items())
            lines.append(line("" if index else result.row.work, system, str(len(samples)), *common, others))
    return lines


def as_json(result: Result) -> dict[str, object]:
    return {
        "row": result.row.name,
        "work": result.row.work,
        "targets": [{**asdict(it), "score": result.score(it), "met": result.meets(it)} for it in result.targets()],
        "samples": {system: [asdict(it) for it in samples] for system, samples in result.samples.items()},
    }
