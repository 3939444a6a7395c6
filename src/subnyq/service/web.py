"""One application for the review and the ward page, and who may use it."""

import asyncio
import hashlib
import hmac
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlencode

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.routing import Route

from subnyq.errors import SubnyqError
from subnyq.io.modalities import ECG
from subnyq.pipeline.model import Pipeline
from subnyq.report.pages import render, source_of
from subnyq.report.recording import REPORT
from subnyq.service.access import LOOPBACK
from subnyq.service.metrics import Metrics
from subnyq.service.mqtt import is_loopback
from subnyq.service.review.desk import Desk
from subnyq.service.review.routes import MOST_ROWS, review_routes
from subnyq.service.study import Study

SCRIPTS = "charts", "decisions", "dom", "review", "studies", "ward"
LINKS = "live", "silent", "fault", "ended", "closing"

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Served(Protocol):
    model: Pipeline
    metrics: Metrics

    @property
    def problem(self) -> str: ...

    def studies(self) -> list[Study]: ...

    def ask(self, what: str, node: str, study: int | None) -> Future[Path]: ...


def guarded(
    page: socket.socket, token: str, http: str | None, allowed: Collection[str]
) -> tuple[str, Middleware]:
    """Return the page's address, and its guard. `http` is the address as the user gave it."""
    host, port = page.getsockname()[:2]
    hosts = {*(each.lower() for each in allowed), host, (http or "").rpartition(":")[0]}
    host = LOOPBACK if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}", _guard(token, port, hosts - {""})


def _guard(token: str, port: int, hosts: Collection[str]) -> Middleware:
    """Let in only who has the token, by a name of ours, and from no other site's page."""
    # Every server on a host gets its cookies, so this one must not open the broker too.
    cookie, key = f"subnyq-{port}", hmac.new(token.encode(), b"page", hashlib.sha256).hexdigest()

    def knows(given: str, secret: str) -> bool:
        return hmac.compare_digest(given.encode(), secret.encode())

    async def check(request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        name = host.rpartition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
        has_bearer = knows(request.headers.get("authorization", ""), f"Bearer {token}")
        if not (is_loopback(name) or name in hosts):
            return PlainTextResponse("This host name is not served; pass it to --allow-host.", 403)
        # A browser names the page behind every request that can change something.
        is_anonymous_change = request.method == "POST" and not (origin or has_bearer)
        if is_anonymous_change or (origin and origin.partition("://")[2] != host):
            return PlainTextResponse("Another site's page may not use this service.", 403)
        response: Response
        if request.url.path == "/" and knows(request.query_params.get("token", ""), token):
            response = RedirectResponse("./", 303)
            response.set_cookie(cookie, key, httponly=True, samesite="lax")
        elif has_bearer or knows(request.cookies.get(cookie, ""), key):
            response = await serve(request)
        else:
            response = PlainTextResponse("Open the address that subnyq printed at its start.", 401)
        response.headers.update(HEADERS)
        return response

    return Middleware(BaseHTTPMiddleware, dispatch=check)


def application(desk: Desk, service: Served | None, guarding: Middleware) -> Starlette:
    def home(_: Request) -> Response:
        only, *others = desk.names() or [""]
        target = "studies" if others or not only else f"review?{urlencode({'study': only})}"
        return RedirectResponse(target, 303)

    async def script(request: Request) -> Response:
        if (name := request.path_params["name"]) not in SCRIPTS:
            return PlainTextResponse("Not Found", 404)
        return Response(source_of(f"{name}.js"), media_type="text/javascript")

    routes = [
        *(_ward_routes(service) if service else [Route("/", home)]),
        *review_routes(desk, has_ward=service is not None),
        Route("/scripts/{name}.js", script),
    ]
    return Starlette(routes=routes, middleware=[guarding])


def _ward_routes(service: Served) -> list[Route]:
    recipe = service.model.recipe
    flagged = recipe.labels.flagged

    def rows() -> list[dict[str, Any]]:
        return [study.describe(bool(flagged), time.time()) for study in service.studies()]

    async def page(_: Request) -> Response:
        facts = {"model": recipe.name, "is_ecg": ECG in recipe.signal.modalities}
        has_rate = service.model.classifier.beat_delay is not None
        return HTMLResponse(render("ward.html", has_rate=has_rate, **facts))

    async def nodes(request: Request) -> Response:
        everyone, wanted = rows(), request.query_params.get("find", "").casefold()
        found = [row for row in everyone if wanted in row["node"].casefold()]
        found.sort(key=lambda row: (row["rank"], row["node"]))
        return JSONResponse(
            {
                "time": time.time(),
                "problem": service.problem or None,
                "flagged": flagged,
                "links": Counter(row["link"] for row in everyone),
                "found": len(found),
                "nodes": found[:MOST_ROWS],
                "refusals": service.metrics.refusals,
            }
        )

    async def ask(what: str, request: Request, answer: Callable[[Path], Response]) -> Response:
        try:
            node, study = request.query_params.get("node", ""), request.query_params.get("study")
            asked = service.ask(what, node, None if study is None else int(study))
            return answer(await asyncio.shield(asyncio.wrap_future(asked)))
        except LookupError as error:
            return PlainTextResponse(str(error), 404)
        except ValueError:
            return PlainTextResponse("study must be a number", 400)
        except FileNotFoundError:
            return PlainTextResponse("Too little has come from the node to judge.", 404)
        except SubnyqError as error:
            return PlainTextResponse(str(error), 503)

    async def report(request: Request) -> Response:
        return await ask(
            "report", request, lambda folder: HTMLResponse((folder / REPORT).read_bytes())
        )

    async def close(request: Request) -> Response:
        return await ask("close", request, lambda folder: JSONResponse({"folder": str(folder)}))

    async def health(_: Request) -> Response:
        problem = service.problem
        return JSONResponse(
            {"ok": not problem, "problem": problem or None}, 503 if problem else 200
        )

    async def metrics(_: Request) -> Response:
        counts = Counter(study.link for study in service.studies())
        for link in LINKS:
            service.metrics.nodes.labels(link).set(counts[link])
        service.metrics.failed.set(sum(bool(each.results.error) for each in service.studies()))
        service.metrics.healthy.set(not service.problem)
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return [
        Route("/", page),
        Route("/nodes", nodes),
        Route("/report", report),
        Route("/close", close, methods=["POST"]),
        Route("/health", health),
        Route("/metrics", metrics),
    ]
