"""Polling for a condition, so that tests pass on a busy machine.

reply = eventually(lambda: server.get("/readyz").status == 200)
await eventually_async(lambda: store.rows())
"""

import asyncio
import inspect
import time

# A node starts after 2 s even if its stores have not answered. A busy machine can take that long.
PATIENT_START = 20.0


def eventually(check, timeout=30.0, *, interval=0.03, ignoring=(AssertionError,), what=None):
    """Call `check` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := check():
                return last
        except ignoring as error:
            last = error
        _give_up_after(deadline, what or check, last)
        time.sleep(interval)


async def eventually_async(
    check, timeout=30.0, *, interval=0.03, ignoring=(AssertionError,), what=None
):
    """As `eventually`; `check` may return an awaitable."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = check()
            if inspect.isawaitable(last):
                last = await last
            if last:
                return last
        except ignoring as error:
            last = error
        _give_up_after(deadline, what or check, last)
        await asyncio.sleep(interval)


def _give_up_after(deadline, what, last):
    if time.monotonic() > deadline:
        raise AssertionError(f"Gave up waiting for {what}; the last result was {last!r}")
