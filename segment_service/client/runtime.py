"""Time and concurrency for the client's logic.

The logic is written once, as coroutines. In a real client each runs to its end in a short-lived
thread, where every `await` simply blocks. So an idle client has no thread and no event loop that a
fork could catch half-way, and the work does not depend on any caller's loop or task.
"""

import contextvars
import threading
import time
from collections.abc import Callable, Coroutine
from random import Random, SystemRandom
from typing import Any, TypeVar

T = TypeVar("T")
Work = Coroutine[Any, Any, None]


class Runtime:
    """The simulation has one of its own. Under gevent the threads are greenlets."""

    random: Random = SystemRandom()

    def now(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, work: Work) -> Callable[[float], object]:
        """Start `work`. The result waits for its end, for at most the seconds given."""
        # In the caller's context, so that a request's span has the caller's as its parent.
        in_context = contextvars.copy_context().run
        thread = threading.Thread(None, in_context, "segment-service", (run, work), daemon=True)
        try:
            thread.start()
        except RuntimeError:
            work.close()
            raise
        return thread.join


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that blocks instead of suspending."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("the coroutine suspended")
