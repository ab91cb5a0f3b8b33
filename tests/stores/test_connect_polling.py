import asyncio

from segment_service.stores.polling import HostPoll

LIVE, FROZEN = ("live", 1), ("frozen", 2)


async def test_a_frozen_host_is_waited_for_once_and_heard_when_it_thaws():
    thawed, asked = asyncio.Event(), []

    async def ask(host):
        asked.append(host)
        if host == FROZEN:
            await thawed.wait()
        return len(asked)

    poll = HostPoll([FROZEN, LIVE], ask, timeout=600)
    poll._patience = 0.01
    await poll.refresh()
    poll._patience = 600  # a second wait for the frozen host would outlast the test
    poll.expire()
    await asyncio.wait_for(poll.refresh(), 60)
    assert (asked, poll.answers) == ([FROZEN, LIVE, LIVE], {LIVE: 3})

    thawed.set()
    assert await poll.hear_more()
    assert FROZEN in poll.answers
    assert not await poll.hear_more()
    await poll.close()
