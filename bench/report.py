"""Turn a results file into Markdown tables and an SVG chart of the ratios."""

from __future__ import annotations

import argparse
import collections
import html
import json
import math
import re
import sys
from pathlib import Path
from typing import Any

import figures
from harness import cache_folder

Results = dict[str, dict[str, Any]]

START, END = "<!-- bench:{} -->", "<!-- /bench:{} -->"
WIDTH, LABELS, MARGIN, LINE = 880, 390, 60, 22
COLOURS = {"goal": "#1b7f5c", "met": "#3b78c3", "short": "#c8552d", "": "#7a8490"}


def table(header: list[str], lines: list[list[str]]) -> str:
    """A Markdown table, without the columns that are empty throughout."""
    used = [i for i in range(len(header)) if any(line[i] for line in lines)]
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(row[i] for i in used) + " |" for row in rows)


def value(figure: dict[str, Any]) -> str:
    return figures.quantity(figure["value"], figure["unit"]).removesuffix(" records/s")


def suite_section(results: Results) -> str:
    """A side figure that most rows have gets a column; the others share the last one."""
    names = collections.Counter(f["name"] for result in results.values() for f in result["beside"])
    common = [name for name, count in names.items() if count > max(len(results) / 2, 1)]
    main, side, notes = [], [], []
    for result in results.values():
        peer = result["peers"][:1]
        main.append(
            [
                result["title"],
                value(result["subject"]),
                "".join(f"{figure['name']} {value(figure)}" for figure in peer),
                figures.on_scale(result["ratio"], result),
                figures.on_scale(result["must"], result),
                figures.on_scale(result["goal"], result),
                {"goal": "goal met", "met": "met", "short": "**short**"}.get(
                    figures.verdict(result), ""
                ),
            ]
        )
        beside = {
            figure["name"]: value(figure) for figure in result["peers"][1:] + result["beside"]
        }
        if beside:
            cells = [beside.pop(name, "") for name in common]
            side.append([result["title"], *cells, "; ".join(map(" ".join, beside.items()))])
        if result["note"]:
            notes.append(f"- {result['title']}: {result['note']}")
    parts = [table(["Work", "tfrio", "Against", "Ratio", "Must reach", "Goal", "Result"], main)]
    if side:
        parts.append(table(["Work", *(n[0].upper() + n[1:] for n in common), "Also"], side))
    return "\n\n".join(parts + ["\n".join(notes)] * bool(notes))


def sections(document: dict[str, Any]) -> dict[str, str]:
    suites: dict[str, Results] = collections.defaultdict(dict)
    for name, result in document["rows"].items():
        suites[name.partition(".")[0]][name] = result
    machine = f"Measured on: {document['machine']}. A rate with no unit is in records a second."
    return {"machine": machine} | {name: suite_section(rows) for name, rows in suites.items()}


def chart(results: Results) -> str:
    """A bar for each ratio that has a target, on a logarithmic axis, with its targets as ticks."""
    rows = [r for r in results.values() if r["ratio"] and r["must"] and r["scale"] == "times"]
    marks = [mark for row in rows for mark in (row["ratio"], row["must"], row["goal"]) if mark]
    low, high = math.log(min([0.8, *marks]) / 1.1), math.log(max([10, *marks]))
    top, bottom = 46, 46 + LINE * len(rows)

    def x(ratio: float) -> int:
        return round(LABELS + (WIDTH - LABELS - MARGIN) * (math.log(ratio) - low) / (high - low))

    def text(left: int, y: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{left}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    def tick(left: int, start: int, end: int, style: str) -> str:
        return f'<path d="M{left} {start}V{end}" {style}/>'

    legend = "Speed as a multiple of the fastest peer's. Solid tick: must reach. Dotted: goal."
    shapes = [f'<rect width="{WIDTH}" height="{bottom + 30}" fill="#fff"/>', text(12, 24, legend)]
    for ratio in (1, 3, 10, 30, 100, 300, 1000):
        if math.log(ratio) <= high:
            shapes.append(tick(x(ratio), top - 4, bottom, 'stroke="#d8dce0"'))
            shapes.append(
                text(x(ratio), bottom + 18, figures.on_scale(ratio, {"scale": "times"}), "middle")
            )
    for place, row in enumerate(rows):
        y, (left, right) = top + LINE * place, sorted((x(1), x(row["ratio"])))
        colour = COLOURS[figures.verdict(row)]
        shapes.append(text(LABELS - 8, y + 12, row["title"].replace("`", ""), "end"))
        shapes.append(
            f'<rect x="{left}" y="{y}" width="{right - left}" height="15" fill="{colour}"/>'
        )
        shapes.append(text(WIDTH - 8, y + 12, figures.on_scale(row["ratio"], row), "end"))
        for target, dashes in ((row["must"], "none"), (row["goal"], "2")):
            if target:
                style = f'stroke="#111" stroke-width="1.5" stroke-dasharray="{dashes}"'
                shapes.append(tick(x(target), y - 2, y + 17, style))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" '
        'font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([head, *shapes, "</svg>\n"])


def update(page: str, found: dict[str, str]) -> str:
    """Replace what stands between each section's markers."""
    for name, section in found.items():
        start, end = START.format(name), END.format(name)
        block = re.search(f"{re.escape(start)}.*?{re.escape(end)}", page, re.DOTALL)
        if block:
            page = page.replace(block[0], f"{start}\n\n{section}\n\n{end}")
        else:
            print(f"the page has no place for {name}: add {start} {end}", file=sys.stderr)
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--results", type=Path, default=cache_folder() / "results.json")
    add("--chart", type=Path, help="write the chart to this file")
    markers = f"{START.format('SUITE')} and {END.format('SUITE')}"
    add("--update", type=Path, metavar="PAGE", help=f"put each table between {markers} in PAGE")
    options = parser.parse_args()
    if not options.results.exists():
        sys.exit(f"{options.results} does not exist; run bench/run.py first")
    document = json.loads(options.results.read_text())
    if options.chart:
        options.chart.write_text(chart(document["rows"]), "utf-8")
    if options.update:
        options.update.write_text(
            update(options.update.read_text("utf-8"), sections(document)), "utf-8"
        )
    else:
        for name, section in sections(document).items():
            print(f"## {name.capitalize()}\n\n{section}\n")


if __name__ == "__main__":
    main()
