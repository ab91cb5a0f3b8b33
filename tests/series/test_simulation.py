"""Series in the simulation: a few seeds of each theme, and the bugs that it must find."""

import asyncio

import pytest

from segment_service.admin.masters import migrate
from tests.series.simulation.bugs import BUGS, planted
from tests.series.simulation.run import THEMES, Run, on_node
from tests.series.simulation.world import Node

_ROUNDS = 2


@pytest.mark.parametrize("seed", range(_ROUNDS * len(THEMES)))
def test_no_number_repeats_and_every_node_recovers(seed):
    assert Run(seed).violation() is None


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found(bug):
    first = list(THEMES).index(BUGS[bug][0])
    with planted(bug):
        found = (Run(first + len(THEMES) * turn).violation() for turn in range(60))
        assert any(violation and violation.kind == "duplicate" for violation in found)


class Crowd(Run):
    """Many distant nodes, which all find at once that the series need a new epoch."""

    def __init__(self, seed):
        super().__init__(list(THEMES).index("promotions") + len(THEMES) * seed)
        self.world.latency = 0.04
        self.world.nodes = [Node(self.world, f"node{n}") for n in range(12)]
        self.seconds = None

    async def _story(self):
        world = self.world
        async with self._command() as service:
            await migrate(service.cluster)
        for node in world.nodes:
            node.start()
        await asyncio.sleep(5)
        assert await on_node(world.nodes[0], self._serves(world.nodes[0]))
        await self.promotion()
        began = world.scheduler.now
        await asyncio.gather(*(on_node(node, self._keep_asking(node)) for node in world.nodes))
        self.seconds = world.scheduler.now - began

    async def _keep_asking(self, node):
        while not await self.world.order(node.service, "a", 1):
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("seed", range(4))
def test_many_nodes_soon_agree_on_a_new_epoch(seed):
    crowd = Crowd(seed)
    assert crowd.violation() is None
    assert crowd.seconds < 5  # virtual ones
