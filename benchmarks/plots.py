"""The pictures of docs/performance.md. With no folder, nothing is drawn."""

import math
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.bench import Runs

OURS, THEIRS, BAD = "#1769aa", "#9aa0a6", "#c5391f"


def rates(folder: Path | None, runs: Runs) -> None:
    figure = Figure((8, 3.2), layout="constrained")
    axes = figure.subplots()
    thousands = {name: sorted(run.rate / 1000 for run in its) for name, its in runs.items()}
    for name, values in sorted(thousands.items(), key=lambda item: statistics.median(item[1])):
        middle = statistics.median(values)
        whiskers = [[middle - values[0]], [values[-1] - middle]]
        axes.barh(name, middle, xerr=whiskers, color=OURS if name.startswith("/") else THEIRS)
        axes.text(1, name, f"{middle:.0f}", color="white", weight="bold", va="center")
    axes.set_xlabel("Thousands of requests a second on one core (median, least and most)")
    _save(figure, folder, "throughput.png")


def tails(folder: Path | None, runs: Runs) -> None:
    figure = Figure((8, 3.6), layout="constrained")
    axes = figure.subplots()
    for (name, its), color in zip(runs.items(), (THEIRS, OURS, BAD), strict=True):
        percentiles = [each for each in its[0].latency_ms if each < 100]
        medians = [statistics.median(run.latency_ms[p] for run in its) for p in percentiles]
        axes.plot([*map(_nines, percentiles)], medians, "o-", color=color, label=name)
    marked = (50, 90, 99, 99.9, 99.99)
    axes.set_xticks([*map(_nines, marked)], [f"p{each}" for each in marked])
    axes.set(yscale="log", ylabel="Latency at half load, ms")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    _save(figure, folder, "latency.png")


def _nines(percentile: float) -> float:
    return -math.log10(1 - percentile / 100)


def _save(figure: Figure, folder: Path | None, name: str) -> None:
    if folder:
        figure.axes[0].spines[["top", "right"]].set_visible(False)
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / name, dpi=110, metadata={"Software": None})
