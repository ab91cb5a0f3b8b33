"""Putting one question to several hosts again and again, so that a frozen one stalls no other."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from .urls import Host

Answer = TypeVar("Answer")

_FRESH_SECONDS = 1.0
_LATER_WAIT_SECONDS = 0.25


class HostPoll(Generic[Answer]):
    """A host's answer stands until it gives another, or fails to give one within `timeout`."""

    def __init__(
        self, hosts: Sequence[Host], ask: Callable[[Host], Awaitable[Answer]], timeout: float
    ) -> None:
        self.hosts = list(dict.fromkeys(hosts))
        self.answers: dict[Host, Answer] = {}
        self.errors: dict[Host, Exception] = {}
        self._ask = ask
        self._timeout = timeout
        self._asking: dict[Host, asyncio.Task[None]] = {}
        self._silent: set[Host] = set()  # these are still asked, but no longer waited for
        self._patience = timeout / 3  # the first round must connect too
        self._fresh_until = float("-inf")
        self._lock = asyncio.Lock()

    def expire(self) -> None:
        self._fresh_until = float("-inf")

    async def refresh(self) -> None:
        """Ask every host again, unless that was done within the last second."""
        clock = asyncio.get_running_loop().time
        async with self._lock:
            if clock() < self._fresh_until:
                return
            for host in self.hosts:
                if host not in self._asking:
                    self._asking[host] = asyncio.create_task(self._hear(host))
            if prompt := [task for host, task in self._asking.items() if host not in self._silent]:
                await asyncio.wait(prompt, timeout=self._patience)
            self._silent.update(self._asking)
            self._patience = min(self._patience, _LATER_WAIT_SECONDS)
            self._fresh_until = clock() + _FRESH_SECONDS

    def forget(self, host: Host) -> None:
        self.answers.pop(host, None)
        self.expire()

    async def hear_more(self) -> bool:
        """Wait for a host that has yet to answer or fail. False if there is none."""
        unheard = self._asking.keys() - self.answers.keys() - self.errors.keys()
        if tasks := [self._asking[host] for host in unheard]:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return bool(tasks)

    async def _hear(self, host: Host) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                self.answers[host] = await self._ask(host)
        except Exception as error:
            self.answers.pop(host, None)
            self.errors[host] = error
        else:
            self.errors.pop(host, None)
            self._silent.discard(host)
        finally:
            del self._asking[host]

    async def close(self) -> None:
        tasks = list(self._asking.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
