"""Runs the page's server, and the embedded broker if there is one, on a thread of their own."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette

from subnyq.service.mqtt import Broker


@contextmanager
def serving(application: Starlette, page: socket.socket, broker: Broker | None) -> Iterator[None]:
    # Its access log would hold the token.
    config = uvicorn.Config(
        application,
        log_level="critical",
        log_config=None,
        access_log=False,
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=1,
    )
    server, started = uvicorn.Server(config), Future[None]()

    async def run() -> None:
        embedded = None
        try:
            if broker and broker.is_embedded:
                from subnyq.service.embedded import start_broker  # slow to import

                embedded = await start_broker(broker.port, broker.password or "")
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        await server.serve([page])
        if embedded:
            await embedded.shutdown()

    thread = threading.Thread(target=lambda: asyncio.run(run()), daemon=True)
    thread.start()
    try:
        started.result()
        yield
    finally:
        server.should_exit = True
        thread.join(5)
