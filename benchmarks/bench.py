"""What the parts share: starting servers, alternating contestants, and reporting."""

import contextlib
import functools
import os
import platform
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.loads import Run, cores, pin
from tests.support.postgres import Postgres
from tests.support.product import Server, run_cli

Runs = dict[str, list[Run]]


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("aiohttp", "uvloop", "httptools"))
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}; Python {platform.python_version()}, {libraries}"
    )


def spread(values: Iterable[float], form: str = ",.0f") -> str:
    """The median, with the least and the most."""
    values = sorted(values)
    middle = format(statistics.median(values), form)
    return middle if len(values) == 1 else f"{middle} ({values[0]:{form}} to {values[-1]:{form}})"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def ratios(ours: list[Run], theirs: list[Run], of: str = "rate") -> list[float]:
    """Round by round, so that a slow spell of the machine falls on both."""
    return [getattr(one, of) / getattr(other, of) for one, other in zip(ours, theirs, strict=True)]


def megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


class Bench:
    """One part's servers and bars."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        seconds: int,
        rounds: int,
        plots: Path | None,
        release: str | None,
    ):
        self.release = release
        self.seconds, self.rounds, self.plots = seconds, rounds, plots
        self.start = stack.enter_context
        self._bars: list[tuple[str, str, str, bool]] = []

    @functools.cached_property
    def postgres(self) -> Postgres:
        return self.start(Postgres(shared_buffers="128MB"))

    def store(self, step: int = 1000) -> str:
        """A new database with the tag `demo`."""
        url = self.postgres.database()
        run_cli("migrate", stores=[url])
        run_cli("tag", "create", "demo", "--step", step, stores=[url])
        return url

    def contestant(self, process):
        """Start it, confined to the servers' core."""
        pin(self.start(process).pid, cores().server)
        return process

    def serve(self, store: str, config: str = "") -> Server:
        return self.contestant(Server(store, config=config))

    def race(self, contestants: dict[str, Callable[[int], Run]]) -> Runs:
        """Each takes the seconds to run. One short run each warms up, and is not counted."""
        runs: Runs = {name: [] for name in contestants}
        for run in contestants.values():
            run(1)
        for number in range(self.rounds):
            for name in reversed(contestants) if number % 2 else contestants:
                runs[name].append(contestants[name](self.seconds))
        table(
            ["", "Requests a second", "CPU per request, µs"],
            (
                [name, spread(r.rate for r in its), spread((r.cpu_us for r in its), ".2f")]
                for name, its in runs.items()
            ),
        )
        return runs

    def at_least(self, name: str, values: list[float], bar: float) -> None:
        holds = statistics.median(values) >= bar
        self._bars.append((name, spread(values, ".2f"), f"at least {bar:g}", holds))

    def at_most(self, name: str, values: list[float], bar: float) -> None:
        holds = statistics.median(values) <= bar
        self._bars.append((name, spread(values, ".2f"), f"at most {bar:g}", holds))

    def report_bars(self) -> list[str]:
        """Returns those that were missed."""
        if self._bars:
            rows = ([*row, "yes" if holds else "NO"] for *row, holds in self._bars)
            table(["Measure", "Result", "Bar", "Holds"], rows)
        return [name for name, *_, holds in self._bars if not holds]
