"""Coordinates for the site's charts, which its templates draw as plain SVG and CSS."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from brainbench.leaderboard.rows import Row

_MOST_LABELLED = 12


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "Axis":
        margin = 0.08 * (max(values) - min(values)) or 0.05
        return cls(min(values) - margin, max(values) + margin)

    def percent(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 1)

    def ticks(self) -> list[float]:
        rough = (self.high - self.low) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        return [
            k * step for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


@dataclass(frozen=True)
class Point:
    """In percent of the plot, from its top left. A few points are lettered for a key."""

    row: Row
    x: float
    y: float
    top: float
    bottom: float
    letter: str | None


@dataclass(frozen=True)
class Scatter:
    x_title: str
    points: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def count_text(count: float) -> str:
    scale, unit = next(
        ((s, u) for s, u in ((1e9, "B"), (1e6, "M"), (1e3, "K")) if count >= s), (1, "")
    )
    return f"{count / scale:.3g}{unit}"


def interval_axis(rows: Sequence[Row]) -> Axis:
    ends = [end for row in rows if row.beyond for end in row.beyond.interval or (row.beyond.score,)]
    return Axis.around([0, *ends])


def scatters(rows: Sequence[Row]) -> list[Scatter]:
    """Against size, and against perplexity for the causal models, whose values compare."""
    by_size = [(row, math.log10(row.n_parameters)) for row in rows if row.n_parameters]
    by_bits = [(row, row.bits_per_byte) for row in rows if row.bits_per_byte is not None]
    charts = (
        ("Parameters (log scale)", by_size, lambda x: count_text(float(f"{10**x:.2g}"))),
        ("Bits per byte (lower is better)", by_bits, lambda x: f"{x:g}"),
    )
    return [_scatter(*chart) for chart in charts if chart[1]]


def _scatter(
    title: str, pairs: Sequence[tuple[Row, float]], x_text: Callable[[float], str]
) -> Scatter:
    across, up = Axis.around([x for _, x in pairs]), interval_axis([row for row, _ in pairs])
    points: list[Point] = []
    for row, value in pairs:
        assert row.beyond
        low, high = row.beyond.interval or (row.beyond.score,) * 2
        x, (y, top, bottom) = (
            across.percent(value),
            (round(100 - up.percent(v), 1) for v in (row.beyond.score, high, low)),
        )
        letter = ascii_uppercase[len(points)] if len(pairs) <= _MOST_LABELLED else None
        points.append(Point(row, x, y, top, bottom, letter))
    return Scatter(
        title,
        points,
        [(across.percent(tick), x_text(tick)) for tick in across.ticks()],
        [(100 - up.percent(tick), f"{tick:g}") for tick in up.ticks()],
    )
