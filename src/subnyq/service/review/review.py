"""`subnyq review` in Python."""

from collections.abc import Callable, Collection
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from threading import Event

from subnyq.errors import SubnyqError
from subnyq.service import web
from subnyq.service.access import REVIEW_PORT, Access, Addresses
from subnyq.service.review.desk import Desk
from subnyq.service.servers import serving


def review(
    folder: str | Path,
    *,
    http: str | None = None,
    allow_hosts: Collection[str] = (),
    insecure: bool = False,
    stop: Event | None = None,
    on_ready: Callable[[Addresses], object] = lambda addresses: print(addresses.link),
) -> None:
    """Serve a result folder, a batch or a service's folder for review, until `stop` is set."""
    access = Access(None)
    with closing(Desk(Path(folder))) as desk:
        if not (names := desk.names()):
            raise SubnyqError(f"{folder}: holds no results; give the -o folder of `run` or `serve`")
        # This loads the readers too, so that no study waits for them.
        with suppress(SubnyqError) if len(names) > 1 else nullcontext():
            desk.open(names[0]).warm_up()
        with access.bind_page(http, REVIEW_PORT, insecure=insecure) as page:
            address, guard = web.guarded(page, access.token, http, allow_hosts)
            with serving(web.application(desk, None, guard), page, None):
                on_ready(Addresses(address, "", access.token))
                (stop or Event()).wait()
