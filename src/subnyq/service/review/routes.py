"""The review's pages, and what their scripts ask for."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from subnyq.errors import SubnyqError
from subnyq.link.sessions import LONGEST_GAP_S
from subnyq.report.pages import render
from subnyq.results.corrections import Correction
from subnyq.service.review import views
from subnyq.service.review.desk import ConflictError, Desk

MOST_ROWS = 200

Seconds = Annotated[float, Field(gt=-100 * LONGEST_GAP_S, lt=100 * LONGEST_GAP_S)]
Rows = list[dict[str, str | float]]


class Stretch(BaseModel):
    study: str
    mark: str
    start_s: Seconds
    length_s: Annotated[Seconds, Field(ge=0.01)]


class Decision(BaseModel):
    study: str
    mark: str
    known: Rows
    remove: Rows
    add: Rows


def review_routes(desk: Desk, *, has_ward: bool) -> list[Route]:
    def studies(asked: dict[str, str], _: bytes) -> Response:
        rows = desk.studies(wanted := asked.get("find", ""))
        facts = {"rows": rows[:MOST_ROWS], "count": len(rows), "wanted": wanted}
        return HTMLResponse(render("studies.html", has_ward=has_ward, is_ecg=False, **facts))

    def page(*_: object) -> Response:
        return HTMLResponse(render("review.html", has_ward=has_ward, is_ecg=False))

    def findings(asked: dict[str, str], _: bytes) -> Response:
        return JSONResponse(views.describe(desk.open(asked.get("study", ""), asked.get("mark"))))

    def trace(asked: dict[str, str], _: bytes) -> Response:
        own = Stretch.model_validate(asked)
        opened = desk.open(own.study, own.mark)
        return JSONResponse(views.trace(opened, own.start_s, own.start_s + own.length_s))

    def decide(_: object, body: bytes) -> Response:
        own = Decision.model_validate_json(body)
        labels = desk.open(own.study, own.mark).labels
        rows = (
            [_correction(row, labels) for row in each] for each in (own.known, own.remove, own.add)
        )
        return JSONResponse(views.describe(desk.decide(own.study, own.mark, *rows)))

    def report(asked: dict[str, str], _: bytes) -> Response:
        return HTMLResponse(desk.report(asked.get("study", "")))

    return [
        _route("/studies", studies),
        _route("/review", page),
        _route("/findings", findings),
        _route("/trace", trace),
        _route("/decide", decide, "POST"),
        _route("/reviewed", report),
    ]


def _correction(row: dict[str, Any], labels: list[str]) -> Correction:
    return Correction.of({name: str(cell) for name, cell in row.items() if cell != ""}, labels)


def _route(
    path: str, answer: Callable[[dict[str, str], bytes], Response], method: str = "GET"
) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return await run_in_threadpool(answer, dict(request.query_params), await request.body())
        except ConflictError as error:
            return PlainTextResponse(str(error), 409)
        except ValidationError as error:
            fault = error.errors()[0]
            return PlainTextResponse(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}", 400)
        except SubnyqError as error:
            return PlainTextResponse(str(error), 400)
        except LookupError as error:
            return PlainTextResponse(str(error), 404)
        except OSError as error:
            return PlainTextResponse(f"{error.filename}: {error.strerror}", 503)

    return Route(path, endpoint, methods=[method])
