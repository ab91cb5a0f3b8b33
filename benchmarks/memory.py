"""A server under a memory cap, with many large batches and many readers that stall.

The cap is RLIMIT_DATA, which any user can set on a process of their own. It leaves out the kernel's
socket buffers, which a container is charged for, so those are measured and added to the peak.
"""

import asyncio
import re
import resource
import socket
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import psutil

from benchmarks.bench import Bench, megabytes, table

CAP = 256_000_000
COUNT = 100_000
BATCH = f"/uuid/4?count={COUNT}"
CALLERS, STALLERS = 200, 1000


def memory(bench: Bench) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server = bench.serve(bench.store())
    server.get("/segment/demo")
    idle = megabytes(server.pid)
    psutil.Process(server.pid).rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
    storm = Storm(server.port)
    asyncio.run(storm.run())
    status = Path(f"/proc/{server.pid}/status").read_text()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
    table(["Who", "Outcome", "Requests"], ([*key, n] for key, n in sorted(storm.outcomes.items())))
    singles = sorted(storm.singles)
    table(
        ["Measure", "Result"],
        [
            ["Resident memory at rest and at its peak", f"{idle:.0f} MB, {peak:.0f} MB"],
            ["Unsent bytes in the kernel, at their peak", f"{storm.in_kernel / 1e6:.0f} MB"],
            ["The slowest 503", f"{storm.slowest_refusal:.1f} s"],
            [
                "A single ID meanwhile: median and slowest",
                f"{singles[len(singles) // 2] * 1e3:.1f} ms, {singles[-1] * 1e3:.0f} ms",
            ],
        ],
    )
    wrong = sum(n for (_, outcome), n in storm.outcomes.items() if outcome not in ("200", "503"))
    wrong += storm.outcomes["single IDs", "503"]
    bench.at_most("Peak memory, as a share of the cap", [(peak * 1e6 + storm.in_kernel) / CAP], 1)
    bench.at_most("Requests with a wrong outcome", [wrong], 0)
    bench.at_most("The slowest 503, in seconds", [storm.slowest_refusal], 5)


class Storm:
    def __init__(self, port: int) -> None:
        self.port = port
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self.singles: list[float] = []
        self.slowest_refusal = 0.0
        self.in_kernel = 0

    async def run(self) -> None:
        """The callers come alone, and then again among the readers that stall."""
        url, connector = f"http://127.0.0.1:{self.port}", aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(url, connector=connector) as session:
            beside = [asyncio.create_task(each) for each in (self._draw(session), self._watch())]
            await asyncio.gather(*(self._call(session, "callers") for _ in range(CALLERS)))
            with ExitStack() as sockets:
                await asyncio.gather(
                    *(self._stall(sockets) for _ in range(STALLERS)),
                    *(self._call(session, "callers among stalled readers") for _ in range(CALLERS)),
                )
                await self._call(session, "a caller after them")
            for task in beside:
                task.cancel()

    async def _call(
        self, session: aiohttp.ClientSession, who: str, path: str = BATCH, count: int = COUNT
    ) -> None:
        began = time.monotonic()
        try:
            async with session.get(path) as reply:
                lines = (await reply.read()).count(b"\n") + 1
            outcome = "too few IDs" if reply.status == 200 and lines != count else str(reply.status)
        except (aiohttp.ClientError, TimeoutError) as error:
            outcome = type(error).__name__
        self._note(who, outcome, began)

    async def _stall(self, sockets: ExitStack) -> None:
        """It reads the status, and nothing after it."""
        loop, began = asyncio.get_running_loop(), time.monotonic()
        reader = sockets.enter_context(socket.socket())
        reader.setblocking(False)
        try:
            async with asyncio.timeout(60):
                await loop.sock_connect(reader, ("127.0.0.1", self.port))
                await loop.sock_sendall(
                    reader, f"GET {BATCH} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
                )
                outcome = (await loop.sock_recv(reader, 12))[9:].decode()
        except OSError as error:
            outcome = type(error).__name__
        self._note("readers that stall", outcome, began)

    def _note(self, who: str, outcome: str, began: float) -> None:
        self.outcomes[who, outcome] += 1
        if outcome == "503":
            self.slowest_refusal = max(self.slowest_refusal, time.monotonic() - began)

    async def _draw(self, session: aiohttp.ClientSession) -> None:
        while True:
            began = time.monotonic()
            await self._call(session, "single IDs", "/segment/demo", 1)
            self.singles.append(time.monotonic() - began)
            await asyncio.sleep(0.005)

    async def _watch(self) -> None:
        while True:
            text = await asyncio.to_thread(Path("/proc/net/tcp").read_text)
            rows = (line.split() for line in text.splitlines()[1:])
            ours = (row for row in rows if row[1].endswith(f":{self.port:04X}"))
            self.in_kernel = max(self.in_kernel, sum(int(row[4][:8], 16) for row in ours))
            await asyncio.sleep(0.25)


PARTS = {"memory": memory}
