"""The tables in docs/safety.md, played: each fault has its loss, and each loss its repairs."""

import re
from asyncio import sleep

import pytest

from segment_service.errors import UnavailableError
from tests.records.site import at_a_site
from tests.simulation.scenarios import SCENARIOS, Script
from tests.support.product import ROOT

PAGE = (ROOT / "docs/safety.md").read_text()


def table(first_heading):
    rows = re.search(rf"(?m)^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE)[1]
    cells = [[cell.strip(" *") for cell in row.split("|")[1:-1]] for row in rows.splitlines()]
    return {first: rest for first, *rest in cells}


FAULTS, LOSSES = table("Fault"), table("Loss")
# How each cell of the table of losses looks to a caller.
OUTCOMES = {
    "Goes on": {"next"},
    "Raised to their end": {"next"},
    "Raised to their counters": {"next"},
    "Filled from them": {"next"},
    "Adds the gap": {"far more"},
    "Above the marks, plus the gap": {"far more"},
    "Skips the shortfall and a margin": {"far more"},
    "Halts": {"halted"},
    "Open": {"ordinary id"},
    "Fenced": {"short id"},
}


async def outcome(it, kind):
    try:
        ahead = await it.draw(next(iter(it.servers)), kind) - it.last[kind]
    except UnavailableError as error:
        return "halted" if "is halted" in str(error) else str(error)
    assert ahead > 0, f"the {kind} went back"
    return "next" if ahead == 1 else "a few more" if ahead < 1000 else "far more"


def test_each_fault_in_the_docs_has_a_script():
    assert list(FAULTS) == list(SCENARIOS)


@pytest.mark.parametrize("witnesses", [0, 1])
@pytest.mark.parametrize("fault", SCENARIOS)
@at_a_site
async def test_every_kind_of_id_meets_a_fault_as_the_docs_say(site, fault, witnesses):
    await (it := Script(site)).begin(witnesses)
    await SCENARIOS[fault](it)
    await sleep(20)
    seen = [await outcome(it, kind) for kind in ("tag", "parcel", "invoice")]
    await it.start(None)
    await sleep(12)
    worker = list(it.servers)[-1].snowflakes.status()[0].worker
    seen.insert(1, "short id" if worker % 8 == 7 else "ordinary id")
    for server in it.servers:
        await site.snowflakes(server)

    expected = LOSSES[FAULTS[fault][witnesses]]
    assert all(each in OUTCOMES[cell] for each, cell in zip(seen, expected, strict=True)), seen
    if seen[3] != "halted":
        assert len(it.database.series["invoice"].entries) == it.last["invoice"] + 1
