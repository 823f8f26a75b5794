"""Draws the comparisons as an SVG: a small bar chart for each figure, on a scale of its own that starts at 0."""

from html import escape

from figures import FIGURES, Result
from report import quantity

COLUMNS, WIDTH, GAP = 3, 290, 14
HEADING, BAR_PITCH, LABELS, LONGEST = 46, 22, 116, 110
OURS, THEIRS, INK, FAINT = "#2563eb", "#a3aab5", "#1f2328", "#59636e"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def chart(result: Result, figure: str) -> list[str]:
    name = FIGURES[figure][0]
    parts = [
        text(0, 14, result.row.work, 'font-weight="600"'),
        text(0, 31, name[0].upper() + name[1:], f'fill="{FAINT}"'),
    ]
    most = max(result.median(system, figure) for system in result.samples)
    for index, system in enumerate(result.samples):
        value, top = result.median(system, figure), HEADING - 4 + index * BAR_PITCH
        length = max(1, value / most * LONGEST)
        colour = OURS if system.startswith("Convoke") else THEIRS
        parts += [
            text(0, top + 12, system),
            f'<rect x="{LABELS}" y="{top}" width="{length:.1f}" height="15" fill="{colour}"/>',
            text(LABELS + length + 5, top + 12, quantity(figure, value)),
        ]
    return parts


def draw(results: list[Result]) -> str:
    charts = [(result, figure) for result in results for figure in result.row.plotted]
    parts, top = [], GAP
    for first in range(0, len(charts), COLUMNS):
        band = charts[first : first + COLUMNS]
        for column, (result, figure) in enumerate(band):
            parts += [
                f'<g transform="translate({GAP + column * (WIDTH + GAP)} {top})">',
                *chart(result, figure),
                "</g>",
            ]
        top += HEADING + max(len(result.samples) for result, _ in band) * BAR_PITCH + GAP
    size = f'viewBox="0 0 {GAP + COLUMNS * (WIDTH + GAP)} {top}"'
    style = f'font-family="system-ui, sans-serif" font-size="12" fill="{INK}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>',
        "<title>Convoke beside its peers. Shorter bars are better.</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    return "\n".join([*head, *parts, "</svg>\n"])
