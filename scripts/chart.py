"""Draws the "Messages" table of docs/performance.md as a bar chart in SVG."""
import math
from html import escape
from typing import NamedTuple

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 760, 200, 60, 64, 32
ROW_HEIGHT, BAR_HEIGHT = 26, 16
MOST_TICKS = 10
TITLE = "Messages for each second of server CPU: weir against the best peer"

# The chart has its own background, since a page's theme need not be the browser's.
STYLE = """<style>
svg { font: 13px system-ui, sans-serif; fill: #1f2328; color: #1f2328 }
.page { fill: #ffffff } .bar { fill: #54aeff } .short { fill: #eac54f } .grid { stroke: #d1d9e0 }
.goal { stroke: currentColor; stroke-width: 3 }
.even { stroke: currentColor; stroke-dasharray: 3 }
@media (prefers-color-scheme: dark) {
svg { fill: #f0f6fc; color: #f0f6fc }
.page { fill: #0d1117 } .bar { fill: #1f6feb } .short { fill: #9e6a03 } .grid { stroke: #3d444d }
}
</style>"""


class Row(NamedTuple):
    name: str
    ratio: float
    goal: float  # 0 for none


def read_rows(page: str) -> list[Row]:
    """The section's first table."""
    section = page[page.index("\n## Messages\n"):]
    table = section[section.index("\n|"):].strip().split("\n\n")[0]
    heading, _, *lines = ([cell.strip(" *`") for cell in line.split("|")]
                          for line in table.splitlines())
    name, ratio, goal = map(heading.index, ("Row", "CPU ratio", "Goal"))
    return [Row(cells[name], float(cells[ratio].rstrip("x")), float(cells[goal].strip("x-") or 0))
            for cells in lines]


def text(x: float, middle: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{middle + 4:g}" text-anchor="{anchor}">{escape(words)}</text>'


def upright(kind: str, x: float, top: float, bottom: float) -> str:
    return f'<path class="{kind}" d="M{x:.1f} {top:g}V{bottom:g}"/>'


def bar(kind: str, x: float, middle: float, width: float) -> str:
    return (f'<rect class="{kind}" x="{x:g}" y="{middle - BAR_HEIGHT / 2:g}" width="{width:.1f}" '
            f'height="{BAR_HEIGHT}"/>')


def legend(rows: list[Row], middle: float) -> list[str]:
    top, bottom = middle - BAR_HEIGHT / 2, middle + BAR_HEIGHT / 2
    parts = [upright("even", LEFT, top, bottom), text(LEFT + 8, middle, "the best peer"),
             upright("goal", LEFT + 130, top, bottom), text(LEFT + 138, middle, "goal")]
    if any(row.ratio < row.goal for row in rows):
        parts += [bar("short", LEFT + 200, middle, BAR_HEIGHT),
                  text(LEFT + 222, middle, "short of its goal")]
    return parts


def draw(page: str) -> str:
    rows = read_rows(page)
    most = math.ceil(max(max(row.ratio, row.goal) for row in rows))
    scale = (WIDTH - LEFT - RIGHT) / most
    base = TOP + len(rows) * ROW_HEIGHT
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" '
             f'viewBox="0 0 {WIDTH} {base + BOTTOM}" role="img">',
             f"<title>{TITLE}</title>", STYLE,
             '<rect class="page" width="100%" height="100%"/>',
             f'<g font-weight="600">{text(WIDTH / 2, 18, TITLE, "middle")}</g>', *legend(rows, 44)]
    for tick in range(0, most + 1, math.ceil(most / MOST_TICKS)):
        x = LEFT + tick * scale
        parts += [upright("grid", x, base, base + 5), text(x, base + 16, f"{tick}x", "middle")]
    parts.append(f'<path class="grid" d="M{LEFT} {base}H{WIDTH - RIGHT}"/>')
    for number, row in enumerate(rows):
        middle = TOP + (number + 0.5) * ROW_HEIGHT
        parts += [text(LEFT - 10, middle, row.name, "end"),
                  bar("short" if row.ratio < row.goal else "bar", LEFT, middle, row.ratio * scale),
                  text(LEFT + max(row.ratio, row.goal, 1) * scale + 8, middle, f"{row.ratio:.2f}x")]
        if row.goal:
            parts.append(upright("goal", LEFT + row.goal * scale, middle - 11, middle + 11))
    return "\n".join([*parts, upright("even", LEFT + scale, TOP, base), "</svg>\n"])
