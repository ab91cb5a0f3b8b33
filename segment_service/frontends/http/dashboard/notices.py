"""The dashboard's summary: whether callers are failing, and why."""

import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from segment_service.cluster.cluster import Cluster
from segment_service.frontends.http.survey import (
    Blockage,
    Survey,
    blockage,
    differences_of,
    is_disabled,
)
from segment_service.node.stats import Snapshot, TagStats, room
from segment_service.safety.guard import HALT_CURES

SERIES_USED = "segment_series_padding_used_ratio"
SERIES_HALTED = "segment_series_halted"

_NEAR = 0.8  # as in the alerts
_NAMED = 3  # tags for each kind of trouble; the table has the rest
_REWIND_SECONDS = 86_400


class Notice(NamedTuple):
    failing: bool  # callers get errors now
    text: str


def failure_of(tag: str, stats: TagStats, cluster: Cluster) -> Blockage | None:
    """Why a caller of this tag gets an error from this server now."""
    blocked = blockage(tag, cluster.rows(tag))
    if stats.failing:
        return blocked or Blockage("out of IDs", f"tag {tag!r} has no IDs here: {stats.problem}")
    return None if stats.left + stats.queued else blocked


def named_tags(survey: Survey, failing: list[str]) -> list[str]:
    """The tags whose figures `summary` needs."""
    return [*dict.fromkeys([*failing[: 10 * _NAMED], *survey.blocked[: 10 * _NAMED]])]


def summary(
    state: Snapshot, workers: int, survey: Survey, suspects: list[str], cluster: Cluster
) -> dict[str, Any]:
    """`workers` is how many should answer. The survey may be old, so its tags are judged again."""
    notices = [
        *_of_stores(state),
        *_of_kinds(state),
        *_of_tags(state, survey, suspects, cluster),
        *_of_workers(state, workers),
    ]
    notices = sorted(dict.fromkeys(notices), key=lambda each: not each.failing)
    if not state["ready"]:
        word, tone = "Callers are failing", "bad"
    elif any(each.failing for each in notices):
        word, tone = "Some callers are failing", "bad"
    elif notices:
        word, tone = "Serving, with warnings", "warn"
    else:
        word, tone = "Healthy", "good"
    return {"headline": word, "tone": tone, "notices": [each._asdict() for each in notices]}


def _of_stores(state: Snapshot) -> Iterator[Notice]:
    stores, witnesses = state["stores"], state["witnesses"]
    stopped = [store for store in stores if store["problem"] or store["halted"]]
    if all(store["problem"] for store in stores):
        yield Notice(True, "no master answers, so only IDs that are in memory can be issued")
    for store in stores:
        if halt := store["halted"]:
            yield Notice(
                len(stopped) == len(stores), f"{store['store']} is halted: {halt}. {HALT_CURES}"
            )
        elif store["problem"]:
            yield Notice(False, f"a master is down: {store['problem']}")
        when = store["last_rewind_ms"] / 1000
        if store["rewinds"] and time.time() - when < _REWIND_SECONDS:
            yield Notice(
                False,
                f"{store['store']} went back in time, as after a failover or a restore. Its "
                f"counters skipped ahead at {datetime.fromtimestamp(when, UTC):%Y-%m-%dT%H:%M:%SZ}",
            )
    if state["majority_lost"]:
        yield Notice(True, "too few witnesses can vote, so only IDs in memory can be issued")
    for witness in witnesses:
        if witness["problem"]:
            yield Notice(False, f"a witness is down: {witness['problem']}")
        elif not witness["votes"]:
            yield Notice(False, f"witness {witness['witness']} has no vote. Run `migrate`")


def _of_kinds(state: Snapshot) -> Iterator[Notice]:
    kinds: dict[str, list[str]] = {}
    for kind, reason in state["problems"].items():
        if reason:
            kinds.setdefault(reason, []).append(f"/{kind}")
    for reason, routes in kinds.items():
        yield Notice(True, f"requests to {', '.join(routes)} fail: {reason}")
    if not state["ready"] and state["tokens_age"] is None and not kinds:
        yield Notice(True, "the tokens have not been read, so no caller can be checked")
    for lease in state["snowflakes"]:
        if lease["problem"] and not state["problems"].get("snowflake"):
            text = f"the worker lease of {lease['name']!r} is in trouble: {lease['problem']}"
            yield Notice(lease["lease_seconds"] <= 0, text)
    for sample in state["samples"]:
        if sample.name == SERIES_USED and sample.value > _NEAR:
            name, share = sample.labels["series"], f"{sample.value:.0%}"
            text = f"a counter of series {name!r} has used {share} of its padding"
            yield Notice(sample.value >= 1, text)
        elif sample.name == SERIES_HALTED and sample.value:
            yield Notice(True, f"series {sample.labels['series']!r} is halted. Run `recover`")


def _of_tags(
    state: Snapshot, survey: Survey, suspects: list[str], cluster: Cluster
) -> Iterator[Notice]:
    def troubles() -> Iterator[Notice]:
        for tag in suspects:
            if failure := failure_of(tag, state["tags"].get(tag, TagStats()), cluster):
                yield Notice(True, failure.text)
            elif blocked := blockage(tag, cluster.rows(tag)):
                yield Notice(False, f"only buffered IDs are left: {blocked.text}")

    def differing() -> Iterator[Notice]:
        for tag in survey.differing[: 10 * _NAMED]:
            if found := differences_of(tag, cluster):
                yield Notice(False, f"the masters differ on tag {tag!r}. {found[0]}")

    def near() -> Iterator[Notice]:
        for tag in survey.fullest[: 10 * _NAMED]:
            headroom, used = room(rows := cluster.rows(tag))
            if headroom and used > _NEAR and not is_disabled(rows):
                yield Notice(False, f"tag {tag!r} has used {int(used * 100)}% of its ceiling")

    if not all(store["halted"] for store in state["stores"]):  # a halt has its own notice
        yield from _first_few(sorted(troubles(), key=lambda each: not each.failing), "cannot load")
    yield from _first_few(differing(), "differ between the masters")
    yield from _first_few(near(), "are near their ceilings")


def _first_few(notices: Iterable[Notice], trouble: str) -> Iterator[Notice]:
    for number, notice in enumerate(islice(notices, _NAMED + 1)):
        yield notice if number < _NAMED else notice._replace(text=f"more tags {trouble}")


def _of_workers(state: Snapshot, workers: int) -> Iterator[Notice]:
    if state["workers"] < workers:
        yield Notice(
            True,
            f"only {state['workers']} of {workers} workers answered. Callers that are connected "
            "to another get no reply",
        )
