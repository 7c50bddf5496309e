"""`onceward serve`: starting a broker, its routes, and stopping it."""

import asyncio
import contextlib
import signal
import socket
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from onceward.broker import recovery, telemetry, wire
from onceward.broker.api import Api
from onceward.broker.broker import Broker
from onceward.broker.page import add_page
from onceward.fsm.errors import JournalError, UsageError
from onceward.settings import Settings

__all__ = ["Broker", "running", "serve"]

HEALTH_TIMEOUT_S = 5.0
LAST_ANSWERS_S = 2.0  # Once the work is drained, how long its answers may take to leave.
BACKLOG_CONNECTIONS = 1024


async def serve(
    settings: Settings,
    host: str,
    port: int,
    *,
    public_url: str | None = None,
    on_ready: Callable[[str], object] | None = None,
) -> None:
    """Run until SIGTERM or SIGINT, then drain. `on_ready` is given the broker's URL."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    with telemetry.json_logs():
        async with running(settings, host, port, public_url=public_url) as broker:
            if on_ready:
                on_ready(broker.public_url)
            await stop.wait()


@contextlib.asynccontextmanager
async def running(settings: Settings, host: str, port: int, *, public_url: str | None = None) -> AsyncIterator[Broker]:
    """A broker on this event loop, with no signal handler and no log handler. Port 0 takes any that is free."""
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(await asyncio.to_thread(_bound, host, port))
        own_url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        broker = Broker(settings, (public_url or own_url).rstrip("/"))
        stack.push_async_callback(broker.engine.close)
        await broker.prepare()
        runner = web.AppRunner(_app(broker), access_log=None, auto_decompress=False, shutdown_timeout=LAST_ANSWERS_S)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        site = web.SockSite(runner, listener, backlog=BACKLOG_CONNECTIONS)
        await site.start()
        recovering = asyncio.create_task(recovery.keep_up(broker))
        telemetry.log("ready", url=broker.public_url)
        try:
            yield broker
        finally:
            telemetry.log("draining")
            await broker.drain()
            await recovering
    telemetry.log("stopped")


def _bound(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0].rstrip(".")
        raise UsageError("cannot_listen", f"Cannot listen on {host}:{port}: {cause}. Change --listen.") from None


def _app(broker: Broker) -> web.Application:
    @web.middleware
    async def visiting(request: web.Request, handler: Handler) -> web.StreamResponse:
        async with broker.forges.visit():
            return await handler(request)

    async def health(_: web.Request) -> web.Response:
        try:
            await asyncio.wait_for(broker.engine.journal.read(lambda _: None), HEALTH_TIMEOUT_S)
        except JournalError, TimeoutError:
            status = "journal_unavailable"
        else:
            status = "stopping" if broker.stopping.is_set() else "ok"
        return web.json_response({"status": status}, status=200 if status == "ok" else 503)

    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, broker.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application(middlewares=[visiting])
    app.router.add_post(wire.API + "/{method}", Api(broker).handle)
    app.router.add_get("/healthz", health)
    app.router.add_get("/metrics", metrics)
    add_page(app, broker)
    return app
