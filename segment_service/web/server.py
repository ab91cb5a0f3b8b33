"""Running the application until a signal says stop."""

import asyncio
import os
import signal

from aiohttp import web

from segment_service.errors import UnavailableError
from segment_service.service import Service
from segment_service.settings import Settings
from segment_service.web.app import make_app


async def serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    service = Service(settings)
    await service.start()
    runner = web.AppRunner(
        make_app(service), access_log=None, shutdown_timeout=settings.segment.wait + 3
    )
    try:
        await runner.setup()
        try:
            await web.TCPSite(runner, settings.host, settings.port, backlog=4096).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UnavailableError(
                f"cannot listen on {settings.host}:{settings.port}: {cause}.\n"
                "Choose another --port or --host"
            ) from None
        print(f"listening on http://{settings.host}:{runner.addresses[0][1]}", flush=True)
        await stop.wait()
    finally:
        await runner.cleanup()
        await service.close()
