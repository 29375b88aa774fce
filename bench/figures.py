"""How results are worded, on the terminal and in the report alike."""

from __future__ import annotations

import statistics
from typing import Any


def number(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def quantity(value: float, unit: str) -> str:
    if unit.endswith("/s"):
        for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
            if value >= size:
                return f"{number(value / size)} {prefix}{'' if unit == 'B/s' else ' '}{unit}"
    return f"{number(value)} {unit}"


def named(figure: dict[str, Any]) -> str:
    return f"{figure['name']} {quantity(figure['value'], figure['unit'])}"


def on_scale(value: float | None, result: dict[str, Any]) -> str:
    """A ratio or a target, as the row counts them."""
    if value is None:
        return ""
    if result["scale"] == "absolute":
        return quantity(value, result["subject"]["unit"])
    if result["scale"] == "percent":
        return f"{value:.0%}"
    return f"{number(value)}\N{MULTIPLICATION SIGN}"


def compared(comparison: dict[str, Any]) -> str:
    """This build's speed as a multiple of the baseline's, over the pairs of passes."""
    ratios, ratio = sorted(comparison["ratios"]), statistics.median(comparison["ratios"])
    lost = sum(each < 1 for each in ratios)
    # Chance loses eight pairs of nine once in fifty rows.
    warning = " SLOWER" * (ratio < 0.97 and lost >= max(0.85 * len(ratios), 3))
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}, slower in {lost} of {len(ratios)} passes"
    return f"{ratio:.2f} of the baseline's {named(comparison)} ({spread}){warning}"


def verdict(result: dict[str, Any]) -> str:
    if result["reaches_goal"]:
        return "goal"
    return {True: "met", False: "short", None: ""}[result["reaches_must"]]
