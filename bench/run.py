"""Time tfrio beside its peers, print the ratios, and merge them into a results file."""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import fnmatch
import importlib
import json
import os
import platform
import sys
from pathlib import Path
from typing import Any

import figures
from environments import interpreter
from harness import BENCH, Row, cache_folder
from measure import Runner, prepare
from worker import ContenderError

RESULTS_VERSION = 1


def find_rows(patterns: list[str]) -> dict[str, Row]:
    """The rows that match, by `suite.row`. Only the suites named are imported."""
    suites = sorted(path.stem for path in (BENCH / "suites").glob("[!_]*.py"))
    rows = {}
    for pattern in patterns or ["*"]:
        suite_pattern, _, row_pattern = pattern.partition(".")
        found = {
            f"{suite}.{row.name}": row
            for suite in fnmatch.filter(suites, suite_pattern)
            for row in importlib.import_module(f"suites.{suite}").ROWS
            if fnmatch.fnmatch(row.name, row_pattern or "*")
        }
        if not found:
            sys.exit(f"no row matches {pattern!r}; --list shows them all")
        rows.update(found)
    return rows


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as info:
        names = (line.partition(":")[2].strip() for line in info if line.startswith("model name"))
        processor = next(names, processor)
    system = f"{platform.system()} {platform.machine()}"
    return f"{processor}, {os.cpu_count()} cores, {system}, Python {platform.python_version()}"


def save(path: Path, name: str, result: dict[str, Any]) -> None:
    with open(path, "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        results = json.loads(file.read() or "{}")
        if results.get("version") != RESULTS_VERSION or results["machine"] != describe_machine():
            results = {"version": RESULTS_VERSION, "machine": describe_machine(), "rows": {}}
        results["rows"][name] = result
        file.truncate(0)
        json.dump(results, file, indent=1)


def show(name: str, result: dict[str, Any]) -> None:
    targets = [
        f"{kind} {figures.on_scale(result[kind], result)}"
        for kind in ("must", "goal")
        if result[kind] is not None
    ]
    ratio, verdict = figures.on_scale(result["ratio"], result), figures.verdict(result)
    sides = ", ".join(map(figures.named, [result["subject"], *result["peers"]]))
    print(f"{name:30} {ratio:>7} {verdict:5} {sides}" + f" ({', '.join(targets)})" * bool(targets))
    if result["beside"]:
        print(" " * 44, ", ".join(map(figures.named, result["beside"])))
    sys.stdout.flush()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="SUITE[.ROW]", help="names or globs; all if none")
    add("--passes", type=int, default=5, help="timed passes of each contender (default 5)")
    add("--no-peers", action="store_true", help="time tfrio alone, and save nothing")
    add("--no-beside", action="store_true", help="leave out the side figures, and save nothing")
    add("--list", action="store_true", help="print the rows' names")
    add("--prepare", action="store_true", help="only generate workloads and install peers")
    add("--check", action="store_true", help='fail if a row is short of its "must reach"')
    add("--results", type=Path, default=cache_folder() / "results.json", help="file to merge into")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    failed = False
    runner = Runner(max(options.passes, 1), not options.no_peers, not options.no_beside)
    with contextlib.closing(runner):
        for name, row in find_rows(options.rows).items():
            if options.list:
                print(f"{name:30} {row.title}")
            elif options.prepare:
                contenders = [row.subject, *row.peers, *row.beside]
                prepare(contenders)
                for contender in () if options.no_peers else contenders:
                    interpreter(contender.env)
            else:
                try:
                    result = runner.run(row)
                except ContenderError as error:
                    print(f"{name} failed: {error}", file=sys.stderr)
                    failed = True
                    continue
                show(name, result)
                failed |= options.check and result["reaches_must"] is False
                if not (options.no_peers or options.no_beside):
                    save(options.results, name, result)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
