"""Rows of measurements against their bars, as a table, as JSON and as a chart."""

import argparse
import json
import re
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape

HERE = Path(__file__).resolve().parent
# A bundle holds this folder, and a checkout has it beside the build.
BUILD = HERE.parent if (HERE.parent / "bin").exists() else HERE.parent / "build"
HEADING = "| Work | Tenon | Peer | Ratio | Bar | Error |\n" + "|---" * 6 + "|"
CURVE_HEIGHT = 240


def spread(values: list[float]) -> str:
    digits = 0 if min(values) >= 1000 else 1 if min(values) >= 10 else 2
    middle, low, high = (f"{f(values):,.{digits}f}" for f in (statistics.median, min, max))
    return middle if len(values) == 1 else f"{middle} ({low} to {high})"


@dataclass
class Row:
    """Both sides' samples are rates, or costs if the bar `is_ceiling`. Speed counts only if both
    errors, relative and in the L2 norm, are within `tolerance`. It is `excused` where its work
    holds another bar that is enough."""

    work: str
    unit: str
    peer_name: str
    bar: float | None
    error: float = 0
    tolerance: float = 0
    tenon: list[float] = field(default_factory=list)
    peer: list[float] = field(default_factory=list)
    peer_error: float | None = None
    excused: bool = False
    is_ceiling: bool = False

    def ratio(self) -> float:
        return statistics.median(self.tenon) / statistics.median(self.peer)

    def is_fast(self) -> bool:
        if self.bar is None or self.excused:
            return True
        return self.ratio() <= self.bar if self.is_ceiling else self.ratio() >= self.bar

    def agrees(self) -> bool:
        return self.error <= self.tolerance and (self.peer_error or 0) <= self.tolerance

    def __str__(self) -> str:
        bar = "" if self.bar is None else f"{self.bar:.2f}{'' if self.is_fast() else ', MISSED'}"
        bar = f"at most {bar}" if self.is_ceiling else bar
        bar += ", or the other" if self.excused else ""
        error = f"{self.error:.1e}"
        error += "" if self.peer_error is None else f" (peer {self.peer_error:.1e})"
        error += "" if self.agrees() else ", TOO LARGE"
        return (
            f"| {self.work} | {spread(self.tenon)} {self.unit} | {self.peer_name} "
            f"{spread(self.peer)} | {self.ratio():.2f} | {bar} | {error} |"
        )


def curve(seconds: dict[int, float], top: int, left: int, width: int) -> str:
    """The time of a prompt by its length, in which a cliff shows as a step."""
    longest, slowest, base = max(seconds), max(seconds.values()), top + CURVE_HEIGHT - 30
    points = " ".join(
        f"{left + width * length / longest:.1f},{base - (base - top) * time / slowest:.1f}"
        for length, time in seconds.items()
    )
    return (
        f'<path d="M{left} {top}V{base}h{width}" fill="none" stroke="#222"/>'
        f'<polyline points="{points}" fill="none" stroke="#2a7f62" stroke-width="1.5"/>'
        f'<text x="{left - 8}" y="{top + 10}" text-anchor="end">{slowest * 1e3:.1f} ms</text>'
        f'<text x="{left + width}" y="{base + 16}" text-anchor="end">'
        f"the time of a prompt, from 0 to {longest} tokens</text>"
    )


def chart(rows: list[Row], seconds: dict[int, float]) -> str:
    """An SVG with a bar for each ratio, and a line where the peer stands."""
    left, width, pitch = 430, 300, 20
    scale = width / max(1.0, *(row.ratio() for row in rows))
    height = pitch * (len(rows) + 1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 60}" '
        f'height="{height + (CURVE_HEIGHT if seconds else 0)}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>'
    ]
    for number, row in enumerate(rows):
        top, length = pitch * number + pitch // 2, row.ratio() * scale
        colour = "#2a7f62" if row.ratio() >= 1 else "#9aa5b1"
        label = escape(f"{row.work}, against {row.peer_name}")
        parts += [
            f'<text x="{left - 8}" y="{top + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{top + 2}" width="{length:.0f}" height="14" fill="{colour}"/>',
            f'<text x="{left + max(length, scale) + 5:.0f}" y="{top + 13}">'
            f"{row.ratio():.2f}×</text>",
        ]
    if seconds:
        parts.append(curve(seconds, height, 80, left + width - 80))
    parts.append(f'<path d="M{left + scale:.0f} 4V{height - 4}" stroke="#222"/></svg>\n')
    return "\n".join(parts)


class Table:
    """Prints and saves each row as it comes, so that a run that is cut short loses nothing."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.rows: list[Row] = []
        self.seconds: dict[int, float] = {}  # of prompts, by their length
        print(HEADING, flush=True)

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.formatter_class = argparse.RawDescriptionHelpFormatter
        parser.add_argument("--only", type=re.compile, default="", metavar="PATTERN")
        parser.add_argument("--json", type=Path, help="write every sample to this file")
        parser.add_argument("--chart", type=Path, help="draw the ratios in this SVG file")

    def add(self, row: Row) -> None:
        self.rows.append(row)
        print(row, flush=True)
        if self.options.json:
            self.options.json.write_text(json.dumps([asdict(each) for each in self.rows]))
        if self.options.chart:
            self.options.chart.write_text(chart(self.rows, self.seconds))

    def exit_status(self) -> int:
        return 0 if all(row.is_fast() and row.agrees() for row in self.rows) else 1


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--models",
        type=Path,
        default=BUILD / "bench-models",
        metavar="DIR",
        help="where the models are kept. Those that are missing are made",
    )
    parser.add_argument("--untuned", action="store_true", help="tune nothing first")
