import asyncio

import pytest

from segment_service.core.kinds import SEGMENT
from segment_service.errors import UnavailableError
from segment_service.node.budget import ReplyBudget, free_count


async def queued(budget, size):
    task = asyncio.create_task(budget.reserve(size))
    await asyncio.sleep(0)
    assert not task.done()
    return task


async def test_a_reply_queues_until_another_is_partly_sent():
    budget = ReplyBudget(100, wait=30)
    first = await budget.reserve(50)
    second, third = await queued(budget, 40), await queued(budget, 40)
    first.sending(20, pytest.fail)
    with await second:
        assert (budget.used, third.done()) == (60, False)
    (await third).release()
    first.release()
    first.release()
    assert budget.used == 0


async def test_a_full_budget_refuses_large_replies_and_lets_smaller_ones_pass():
    budget = ReplyBudget(100, wait=0.01)
    await budget.reserve(50)
    with pytest.raises(UnavailableError, match="ask for fewer"):
        await budget.reserve(50)
    await budget.reserve(10)
    await budget.reserve_ids(SEGMENT, free_count(SEGMENT))
    assert (budget.used, budget.refused) == (60, 1)


@pytest.mark.parametrize("admitted", [False, True])
async def test_a_caller_that_leaves_the_queue_holds_nothing(admitted):
    budget = ReplyBudget(100, wait=30)
    first = await budget.reserve(500)  # alone, a reply may be larger than the budget
    waiting = await queued(budget, 50)
    if admitted:
        first.release()
    waiting.cancel()
    await asyncio.wait([waiting])
    first.release()
    assert budget.used == 0


async def test_a_stalled_reader_is_disconnected_only_when_others_wait():
    budget, disconnected = ReplyBudget(100, wait=30, stall=0.01), []
    await budget.reserve(10)  # still being drawn, so it has no reader to stall
    (await budget.reserve(40)).sending(40, lambda: disconnected.append(True))
    await asyncio.sleep(0.05)
    assert not disconnected
    await budget.reserve(40)
    assert (disconnected, budget.used, budget.disconnected) == ([True], 50, 1)
