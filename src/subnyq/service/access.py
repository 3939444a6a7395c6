"""The service's token and ports, and how `send` learns them on the same machine."""

import json
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from platformdirs import user_state_path

from subnyq.errors import SubnyqError
from subnyq.io.files import atomic_file
from subnyq.service.mqtt import Broker, is_loopback

LOOPBACK, USERNAME = "127.0.0.1", "subnyq"
HTTP_PORT, REVIEW_PORT, BROKER_PORT = 8480, 8481, 1883
SHORTEST_TOKEN = 16

NAME = ".subnyq.access"


class Addresses(NamedTuple):
    page: str
    broker: str  # empty for a review
    token: str

    @property
    def link(self) -> str:
        """What opens the page in a browser."""
        return f"{self.page}/?token={quote(self.token)}"


class Access:
    """They stay the same when the service starts again, so that nodes and open pages go on."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing is kept."""
        self._path = folder and folder / NAME
        self._kept = _read(self._path) if self._path else {}
        given = os.environ.get("SUBNYQ_TOKEN")
        if given and (len(given) < SHORTEST_TOKEN or not (given.isascii() and given.isprintable())):
            raise SubnyqError(f"SUBNYQ_TOKEN: give {SHORTEST_TOKEN} or more ASCII characters")
        self.token: str = given or self._kept.setdefault("token", secrets.token_urlsafe(24))

    def bind_page(self, address: str | None, usual: int, *, insecure: bool) -> socket.socket:
        if address is None:
            return self._bind("http", usual)
        host, _, port = address.rpartition(":")
        host = host.strip("[]") or LOOPBACK
        if not (port.isdecimal() and int(port) < 1 << 16):
            raise SubnyqError(f"--http {address}: write HOST:PORT, such as 127.0.0.1:8480")
        if not (is_loopback(host) or insecure):
            raise SubnyqError(
                f"--http {address}: the page would cross the network in the clear; "
                "put a proxy with TLS before a loopback address, or pass --insecure"
            )
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            return socket.create_server((host, int(port)), family=family)
        except OSError as error:
            raise SubnyqError(
                f"--http {address}: {os.strerror(error.errno or 0)}; give another"
            ) from error

    def embedded_broker(self) -> Broker:
        with self._bind("mqtt", BROKER_PORT) as taken:
            return _embedded(taken.getsockname()[1], self.token)

    def keep(self, broker: Broker) -> None:
        if self._path and self._kept != _read(self._path):
            _write(self._path, self._kept)
        if broker.is_embedded:
            with suppress(SubnyqError, OSError):  # without a home, `send` must be told
                _write(_notice(), {"port": broker.port, "token": self.token})

    def _bind(self, name: str, usual: int) -> socket.socket:
        try:
            bound = socket.create_server((LOOPBACK, self._kept.get(name, usual)))
        except OSError:
            bound = socket.create_server((LOOPBACK, 0))
        self._kept[name] = bound.getsockname()[1]
        return bound


def find_broker(url: str | None, *, insecure: bool = False) -> Broker:
    """Return the broker for a node. Without a URL, it is that of this user's latest service."""
    notice, token = _read(_notice()), os.environ.get("SUBNYQ_TOKEN")
    if url is None:
        if not (notice or token):
            raise SubnyqError("no service has run here; start `subnyq serve`, or give --broker")
        return _embedded(notice.get("port", BROKER_PORT), token or notice["token"])
    broker = Broker.at(url, insecure=insecure)
    if is_loopback(broker.host) and not (broker.has_tls or broker.username):
        token = token or (notice["token"] if notice.get("port") == broker.port else None)
        return _embedded(broker.port, token) if token else broker
    return broker


def _embedded(port: int, token: str) -> Broker:
    return Broker(LOOPBACK, port, False, USERNAME, token, is_embedded=True)


def _notice() -> Path:
    return user_state_path("subnyq") / "service.json"


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_text(encoding="utf-8")))
    return {}


def _write(path: Path, facts: dict[str, Any]) -> None:
    with atomic_file(path) as scratch:
        scratch.touch(0o600)
        scratch.write_text(json.dumps(facts), encoding="utf-8")
