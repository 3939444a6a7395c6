"""`subnyq serve` in Python."""

from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event

import numpy as np
from threadpoolctl import threadpool_limits

from subnyq.errors import SubnyqError
from subnyq.io.files import batch_lock
from subnyq.results.model import Model, load
from subnyq.service import names, web
from subnyq.service.access import HTTP_PORT, Access, Addresses
from subnyq.service.mqtt import Broker
from subnyq.service.review.desk import Desk
from subnyq.service.servers import serving
from subnyq.service.service import Service
from subnyq.service.ward import MOST_NODES


def serve(
    model: Model | str | Path,
    folder: str | Path,
    *,
    broker: str | None = None,
    http: str | None = None,
    prefix: str = names.PREFIX,
    max_nodes: int = MOST_NODES,
    allow_hosts: Collection[str] = (),
    insecure: bool = False,
    stop: Event | None = None,
    on_ready: Callable[[Addresses], object] = lambda addresses: None,
    on_note: Callable[[str], object] = lambda note: None,
) -> None:
    """Answer live nodes, and keep a result folder for each in `folder`, until `stop` is set.

    It starts a second process, so call it under `if __name__ == "__main__":`.
    """
    model, folder = model if isinstance(model, Model) else load(model), Path(folder)
    topics, joined = names.Topics.under(prefix), broker and Broker.at(broker, insecure=insecure)
    if max_nodes < 1:
        raise SubnyqError(f"--max-nodes is {max_nodes}; give 1 or more")

    def refuse() -> None:
        raise SubnyqError(f"{folder}: another service or run is using it; give each its own")

    with ExitStack() as stack:
        access = Access(folder)
        page = stack.enter_context(access.bind_page(http, HTTP_PORT, insecure=insecure))
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.mkdir(0o700)  # it will hold patients' data
        stack.enter_context(batch_lock(folder, refuse))
        stack.enter_context(threadpool_limits(1))
        joined = joined or access.embedded_broker()
        access.keep(joined)
        _warm_up(model)
        address, guard = web.guarded(page, access.token, http, allow_hosts)
        addresses = Addresses(address, str(joined), access.token)
        desk = stack.enter_context(closing(Desk(folder)))
        service = Service(model, folder, joined, topics, max_nodes, on_note)
        stack.enter_context(serving(web.application(desk, service, guard), page, joined))
        service.run(stop or Event(), lambda: on_ready(addresses))


def _warm_up(model: Model) -> None:
    """Compile or load the gateway's code now, and not while a node waits."""
    signal, monitor = model.recipe.signal, model.monitor(reconstruct="none")
    windows = 2 * (model.classifier.past + model.classifier.future + model.recipe.link.keep) + 16
    shape = min(windows, 256) * signal.window, len(signal.channels)
    noise = np.random.default_rng(0).normal(0, 300 * signal.resolution, shape)
    monitor.push_unchecked(noise.astype(np.float32))
