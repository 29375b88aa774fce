"""The subcommands that describe a data set."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

import click

from .._storage.paths import expand
from .._wording import byte_size, counted, plain
from . import arguments
from .output import BAD_DATA, explain, print_fields, print_json, print_table, progress, say
from .tools.passes import check_keys

_BARS = " ▁▂▃▄▅▆▇█"
_ASCII_BARS = " .:-=+*#@"


@click.command()
@arguments.paths
@click.option(
    "--sample",
    type=click.IntRange(1),
    metavar="N",
    help="Records to find the features in.  [default: up to 1000]",
)
@arguments.as_json
def info(paths: list[Any], sample: int | None, as_json: bool) -> None:
    """Describe the files and their features, and give a spec to paste.

    The folder of a TensorFlow Datasets data set is described from its metadata.

    \b
    Example:
      tfrio info 'data/train*'
    """
    from .._storage.inputs import spooled
    from ..tfds import _summary as _tfds
    from .tools.summary import summarise

    if len(paths) == 1 and isinstance(paths[0], str) and _tfds.is_dataset_folder(paths[0]):
        dataset = _tfds.summary(paths[0])
        return print_json(dataset) if as_json else _print_dataset(dataset, paths[0])
    sources = [spooled(source) for source in expand(paths)]
    with progress("Counting", "records") as advance:
        report = summarise(sources, sample, advance)
    errors = [file["error"] for file in report["files"] if file["error"]]
    errors = errors or ([report["error"]] if report["error"] else [])
    if as_json:
        print_json(report)
    elif report["sampled"] or not errors:
        _print_files(report)
        _print_features(report)
    _fail_on(errors)


def _fail_on(errors: list[str]) -> None:
    for error in errors:
        say(error, "error")
    if errors:
        sys.exit(BAD_DATA)


def _tally(files: list[dict[str, Any]], field: str) -> str:
    counts = Counter(file[field] for file in files).most_common()
    return str(counts[0][0]) if len(counts) == 1 else ", ".join(f"{n:,} {s}" for s, n in counts)


def _print_files(report: dict[str, Any]) -> None:
    files, size = report["files"], report["bytes"]
    is_damaged = any(file["error"] for file in files)
    unknown = "tfrio verify lists the damage" if is_damaged else "tfrio count downloads the files"
    payload = report["payload"] or "none"
    if report["other_payloads"]:
        some = f"{report['other_payloads']:,} of the first {report['sampled']:,} are "
        payload = f"{some * (payload == 'mixed')}not Examples; RecordReader gives them as bytes"
    print_fields(
        {
            "files": f"{len(files):,} ({files[0]['path']}{', ...' * (len(files) > 1)})",
            "records": f"unknown; {unknown}"
            if report["records"] is None
            else f"{report['records']:,}",
            "bytes": f"{size:,}" + f" ({byte_size(size)})" * (size >= 1000),
            "compression": _tally(files, "compression"),
            "index": _tally(files, "index"),
            "payloads": payload,
        }
    )


def _span(extremes: list[int] | None) -> str:
    return " to ".join(f"{n:,}" for n in dict.fromkeys(extremes or [0]))


def _share(share: float) -> str:
    """Never rounded up to all, or down to none."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def _print_features(report: dict[str, Any]) -> None:
    if not report["features"]:
        return
    rows = []
    for feature in report["features"]:
        length = _span(feature["length"])
        if feature["steps"]:
            length = f"{_span(feature['steps'])} steps of {length}"
        kind = " or ".join(feature["kinds"]) or "none"
        rows.append([feature["key"], kind, length, _share(feature["present"])])
    click.echo()
    print_table(["feature", "kind", "length", "present"], rows, left=2)
    if report["sampled"] != report["records"]:
        click.echo(f"(in the first {counted(report['sampled'], 'record')}; --sample reads more)")
    if report["spec"]:
        click.echo(f"\nfeatures = {report['spec']}")
    elif report["spec_problem"]:
        click.echo(f"\n{plain(report['spec_problem'])}")


def _print_dataset(dataset: dict[str, Any], path: str) -> None:
    from .._storage.urls import public

    name = "/".join(filter(None, (dataset["name"], dataset["config"], dataset["version"])))
    print_fields({"TFDS data set": name, "format": dataset["format"]})
    click.echo()
    print_table(
        ["split", "records", "shards", "bytes"],
        (
            [name, f"{split['records']:,}", f"{split['shards']:,}", byte_size(split["bytes"] or 0)]
            for name, split in dataset["splits"].items()
        ),
    )
    rows = []
    for key, feature in dataset["features"].items():
        remark = f"{feature['classes']} classes" if "classes" in feature else ""
        described = [key, feature["kind"], feature["dtype"] or "", str(feature["shape"])]
        rows.append([*described, feature.get("problem", remark)])
    click.echo()
    print_table(["feature", "kind", "dtype", "shape", ""], rows, left=5)
    split = "train" if "train" in dataset["splits"] else next(iter(dataset["splits"]), "train")
    click.echo(f"\nreader = tfrio.tfds.DatasetReader({public(path)!r}, {split!r})")


@click.command()
@arguments.paths
@click.option("--each", is_flag=True, help="List each file's count before the total.")
@arguments.threads
@arguments.as_json
def count(paths: list[Any], each: bool, threads: int | None, as_json: bool) -> None:
    """Count the records. Payloads are not checked; verify does that.

    \b
    Example:
      tfrio count --each data/
    """
    from .tools.passes import count_records, each_file

    sources, files = expand(paths), []
    with progress("Counting", "records") as advance:
        for source, found in each_file(sources, lambda s: count_records(s, advance), threads):
            records, error = (
                (None, explain(found)) if isinstance(found, Exception) else (found, None)
            )
            files.append({"path": source.name, "records": records, "error": error})
    errors = [str(file["error"]) for file in files if file["error"]]
    total = None if errors else sum(int(file["records"] or 0) for file in files)
    if as_json:
        print_json({"records": total, "files": files})
    else:
        for file in files if each else ():
            if not file["error"]:
                click.echo(f"{file['records']}\t{plain(str(file['path']))}")
        if not errors:
            click.echo(f"{total}\ttotal" if each else total)
    _fail_on(errors)


@click.command()
@arguments.paths
@arguments.keys
@arguments.as_json
def stats(paths: list[Any], keys: list[str] | None, as_json: bool) -> None:
    """Show how each feature's values are spread.

    It gives the range, mean, NaNs, missing records and a histogram, from every record.
    For bytes, the figures are those of their sizes.

    \b
    Example:
      tfrio stats --keys fare,tips train.tfrecord
    """
    from .tools.stats import statistics

    sources = expand(paths)
    check_keys(sources, keys)
    with progress("Reading", "records") as advance:
        report = statistics(sources, keys, advance)
    if as_json:
        return print_json(report)
    click.echo(counted(report["records"], "record"))
    features = report["features"]
    counts = {"missing": "missing", "NaN": "nans"}
    if any(feature["infinities"] for feature in features.values()):
        counts["inf"] = "infinities"
    figures = ["min", "max", "mean", "std"]
    rows = [
        [
            key,
            "bytes (size)" if feature["kind"] == "bytes" else feature["kind"] or "none",
            *(f"{feature[name]:,}" for name in counts.values()),
            *(_figure(feature[name]) for name in figures),
            _sparkline(feature["histogram"]["counts"]),
        ]
        for key, feature in features.items()
    ]
    if rows:
        click.echo()
        print_table(["feature", "kind", *counts, *figures, "histogram"], rows, left=2)


def _figure(value: float | None) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:.4g}"


def _sparkline(counts: list[int]) -> str:
    bars = _BARS if (sys.stdout.encoding or "").lower().startswith("utf") else _ASCII_BARS
    # Rounding up keeps a lone outlier in sight.
    return "".join(bars[-(-count * (len(bars) - 1) // max(counts))] for count in counts)
