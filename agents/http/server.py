"""The HTTP server. It listens before the worker exists, so that probes are answered during the start."""

import socket
from collections.abc import Awaitable, Callable
from hmac import compare_digest
from typing import Final, Self

from aiohttp import web

from agents.settings import LOOPBACK_HOSTS, Settings, split_address
from agents.telemetry import Telemetry
from agents.worker import PoolUnavailableError, UnknownPoolError, Worker
from pipeline.core import status
from topics.codec import encode
from topics.errors import InputError

_OPEN_PATHS: Final = ("/healthz", "/readyz")


def _json(body: object, code: int = 200) -> web.Response:
    return web.Response(body=encode(body), status=code, content_type="application/json")


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Server:
    def __init__(self, settings: Settings, telemetry: Telemetry) -> None:
        self.worker: Worker | None = None
        self._settings = settings
        self._telemetry = telemetry
        self._host, self._port = split_address("http", settings.http)
        if self._host not in LOOPBACK_HOSTS and settings.api_token is None:
            raise InputError(f"http: {settings.http} is not loopback, so api_token must be set")
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/pools/{pool}/running", self._running)
        app.router.add_get("/pools/{pool}/usage", self._usage)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)

    @property
    def address(self) -> str:
        return _address(self._host, self._port)

    @property
    def advertised(self) -> str:
        host = socket.gethostname() if self._host in ("0.0.0.0", "::") else self._host
        return self._settings.advertise or _address(host, self._port)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self._host, self._port).start()
        except OSError as error:
            await self._runner.cleanup()
            raise InputError(f"http: cannot listen on {self.address}: {error.strerror}") from None
        self._port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if (token := self._settings.api_token) and request.path not in _OPEN_PATHS:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not compare_digest(given, f"Bearer {token.reveal()}".encode()):
                return _json({"error": "this needs the header `Authorization: Bearer TOKEN`"}, 401)
        try:
            return await handler(request)
        except UnknownPoolError as error:
            return _json({"error": str(error)}, 404)
        except PoolUnavailableError as error:
            return _json({"error": str(error)}, 503)

    async def _health(self, _: web.Request) -> web.Response:
        return _json({"alive": True})

    async def _readiness(self, _: web.Request) -> web.Response:
        problems = self.worker.problems() if self.worker else ["checking the topics"]
        return _json({"ready": not problems, "problems": problems}, 503 if problems else 200)

    async def _metrics(self, request: web.Request) -> web.Response:
        body, content_type = self._telemetry.metrics_page(request.headers.get("Accept", ""))
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def _running(self, request: web.Request) -> web.Response:
        async with self._started().read(request.match_info["pool"]) as scheduler:
            running = status.running_tasks(scheduler)
        return _json(running)

    async def _usage(self, request: web.Request) -> web.Response:
        return _json(self._started().usage(request.match_info["pool"]))

    def _started(self) -> Worker:
        if self.worker is None:
            raise PoolUnavailableError("the worker is starting")
        return self.worker
