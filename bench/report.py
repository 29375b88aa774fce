"""Turn a results file into Markdown tables and an SVG chart of the ratios.

They are for users, so they leave out the targets, which `run.py` prints.
"""

from __future__ import annotations

import argparse
import collections
import html
import importlib
import inspect
import json
import math
import re
import sys
from pathlib import Path
from typing import Any

import figures
from harness import cache_folder, find_rows

Results = dict[str, dict[str, Any]]

START, END = "<!-- bench:{} -->", "<!-- /bench:{} -->"
WIDTH, LABELS, MARGIN, LINE = 880, 390, 60, 22
FASTER, SLOWER = "#3b78c3", "#7a8490"
NOT_MEASURED = "Not measured on this machine."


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
    parts = [table(["Work", "tfrio", "Against", "Ratio"], main)]
    if side:
        parts.append(table(["Work", *(n[0].upper() + n[1:] for n in common), "Also"], side))
    return "\n\n".join(parts + ["\n".join(notes)] * bool(notes))


def summary(results: Results) -> str:
    headlines = [row for row in results.values() if row["headline"]]
    lines = [
        [row["headline"], row["peers"][0]["name"], figures.on_scale(row["ratio"], row)]
        for row in sorted(headlines, key=lambda row: -row["ratio"])
    ]
    return table(["Work", "Fastest peer", "tfrio's speed, as a multiple"], lines)


def current_rows(document: dict[str, Any]) -> Results:
    """The results of the rows that exist today, in the order of their suites."""
    names = find_rows([])
    if missing := [name for name in names if name not in document["rows"]]:
        print(f"not measured, and so left out: {' '.join(missing)}", file=sys.stderr)
    return {name: document["rows"][name] for name in names if name in document["rows"]}


def suite_sections(results: Results) -> dict[str, str]:
    suites: dict[str, Results] = collections.defaultdict(dict)
    for name, result in results.items():
        suites[name.partition(".")[0]][name] = result
    return {name: suite_section(rows) for name, rows in suites.items()}


def chart(results: Results) -> str:
    """A bar for each ratio to a peer, on a logarithmic axis."""
    rows = [row for row in results.values() if row["ratio"] and row["scale"] == "times"]
    marks = [row["ratio"] for row in rows]
    low, high = math.log(min([0.8, *marks]) / 1.1), math.log(max([10, *marks]))
    top, bottom = 46, 46 + LINE * len(rows)

    def x(ratio: float) -> int:
        return round(LABELS + (WIDTH - LABELS - MARGIN) * (math.log(ratio) - low) / (high - low))

    def text(left: int, y: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{left}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    legend = "tfrio's speed as a multiple of the fastest peer's"
    shapes = [f'<rect width="{WIDTH}" height="{bottom + 30}" fill="#fff"/>', text(12, 24, legend)]
    for ratio in (1, 3, 10, 30, 100, 300, 1000):
        if math.log(ratio) <= high:
            shapes.append(f'<path d="M{x(ratio)} {top - 4}V{bottom}" stroke="#d8dce0"/>')
            shapes.append(
                text(x(ratio), bottom + 18, figures.on_scale(ratio, {"scale": "times"}), "middle")
            )
    for place, row in enumerate(rows):
        y, (left, right) = top + LINE * place, sorted((x(1), x(row["ratio"])))
        colour = FASTER if row["ratio"] >= 1 else SLOWER
        shapes.append(text(LABELS - 8, y + 12, row["title"].replace("`", ""), "end"))
        shapes.append(
            f'<rect x="{left}" y="{y}" width="{right - left}" height="15" fill="{colour}"/>'
        )
        shapes.append(text(WIDTH - 8, y + 12, figures.on_scale(row["ratio"], row), "end"))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" '
        'font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([head, *shapes, "</svg>\n"])


def with_places(page: str, suites: dict[str, str]) -> str:
    """A page that shows any suite gains a section for each that it lacks."""
    lacking = [name for name in suites if START.format(name) not in page]
    for name in lacking if len(lacking) < len(suites) else ():
        about = inspect.getdoc(importlib.import_module(f"suites.{name}"))
        page += f"\n## {name.capitalize()}\n\n{about}\n\n{START.format(name)}{END.format(name)}\n"
    return page


def update(page: str, sections: dict[str, str]) -> str:
    """Replace what stands between each pair of markers, so that no older figure stays."""

    def block(found: re.Match[str]) -> str:
        name = found[1]
        return f"{START.format(name)}\n\n{sections.get(name, NOT_MEASURED)}\n\n{END.format(name)}"

    return re.sub(START.format(r"(\S+)") + ".*?" + END.format(r"\1"), block, page, flags=re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--results", type=Path, default=cache_folder() / "results.json")
    add("--chart", type=Path, help="write the chart to this file")
    markers = f"{START.format('SUITE')} and {END.format('SUITE')}"
    add("--update", type=Path, nargs="+", default=[], metavar="PAGE", help=f"fill {markers}")
    options = parser.parse_args()
    if not options.results.exists():
        sys.exit(f"{options.results} does not exist; run bench/run.py first")
    document = json.loads(options.results.read_text())
    results = current_rows(document)
    suites = suite_sections(results)
    machine = f"Measured on: {document['machine']}."
    sections = {"machine": machine, "summary": summary(results), **suites}
    if options.chart:
        options.chart.write_text(chart(results), "utf-8")
    for page in options.update:
        page.write_text(update(with_places(page.read_text("utf-8"), suites), sections), "utf-8")
    if not options.update:
        for name, section in sections.items():
            print(f"## {name.capitalize()}\n\n{section}\n")


if __name__ == "__main__":
    main()
