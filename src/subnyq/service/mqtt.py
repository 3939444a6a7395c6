"""An MQTT client that its owner drives, and the rules for reaching a broker."""

import ipaddress
import os
import secrets
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from subnyq.errors import SubnyqError

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S, RETRY_S = 15, 0.5
SESSION_S = 86_400
"""So long a broker queues messages for a service that is away."""

MOST_UNACKNOWLEDGED = 4096
MOST_READ = 2000

SPEECHLESS = "it doesn't answer as a broker of MQTT 5 does; check the address and its scheme"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    has_tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    is_embedded: bool = False  # it speaks only MQTT 3.1.1, and remembers nothing

    @classmethod
    def at(cls, url: str, *, insecure: bool = False) -> Broker:
        if "@" in url:
            raise SubnyqError(
                "--broker: other users can read a command; "
                "set SUBNYQ_MQTT_USERNAME and SUBNYQ_MQTT_PASSWORD instead"
            )
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port or PORTS[parts.scheme]
            if parts.scheme not in PORTS or not host.encode("idna") or parts.path.strip("/"):
                raise ValueError(url)
        except (ValueError, KeyError) as error:
            raise SubnyqError(
                f"--broker {url}: write mqtt://HOST:PORT or mqtts://HOST:PORT"
            ) from error
        if parts.scheme == "mqtt" and not (is_loopback(host) or insecure):
            raise SubnyqError(
                f"--broker {url}: patients' data would cross the network in the clear; "
                "use mqtts://, or pass --insecure"
            )
        username, password = (
            os.environ.get(f"SUBNYQ_MQTT_{key}") for key in ("USERNAME", "PASSWORD")
        )
        return cls(host, port, parts.scheme == "mqtts", username, password)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"mqtt{'s' * self.has_tls}://{host}:{self.port}"


def _tls() -> ssl.SSLContext:
    authority, certificate, key = (
        os.environ.get(f"SUBNYQ_MQTT_{name}") or None for name in ("CA", "CERT", "KEY")
    )
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key)
    except OSError as error:
        raise SubnyqError(
            f"SUBNYQ_MQTT_CA, _CERT or _KEY can't be read ({error.strerror}); give PEM files"
        ) from error
    return context


class Client:
    """Joins again by itself. With a `session`, the broker keeps what is not acknowledged."""

    def __init__(self, broker: Broker, topics: Sequence[str], session: str | None = None) -> None:
        self.broker, self.is_ready, self.problem = broker, False, SPEECHLESS
        self.delivered: list[int] = []
        """The tags of the messages published for sure that the broker has taken."""
        self.on_join: Callable[[], object] = lambda: None
        self._topics, self._session = topics, None if broker.is_embedded else session
        self._inbox: list[paho.MQTTMessage] = []
        self._unacknowledged: list[paho.MQTTMessage] = []
        self._tried_at, self._is_fatal = -RETRY_S, False
        # The embedded broker lets anyone who knows a client's id throw it out.
        self._paho = client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self._session or f"subnyq-{secrets.token_hex(8)}",
            protocol=paho.MQTTv311 if broker.is_embedded else paho.MQTTv5,
            manual_ack=True,
        )
        client.max_inflight_messages = 0
        client.username_pw_set(broker.username, broker.password)
        if broker.has_tls:
            client.tls_set_context(_tls())
        client.on_socket_open = lambda _, __, link: link.setsockopt(  # type: ignore[attr-defined]
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_message = lambda _, __, message: self._inbox.append(message)
        client.on_publish = lambda _, __, number, reason, ___: self._published(number, reason)
        self._sure: dict[int, tuple[str, bytes, int]] = {}
        self._denied: list[tuple[str, bytes, int]] = []

    @property
    def unconfirmed(self) -> int:
        return len(self._sure) + len(self._denied)

    def join(self, patience_s: float, probe: str = "") -> None:
        """Wait for the first connection, and say why if there is none.

        A broker may grant a subscription that it won't serve, so try writing to the topic `probe`.
        """
        until = time.monotonic() + patience_s
        while not self.is_ready or self._sure or self._denied:
            if self._is_fatal or self._denied or time.monotonic() > until:
                raise SubnyqError(f"{self.broker}: {self.problem or SPEECHLESS}")
            self._exchange(0.1)
            if self.is_ready and probe:
                self.publish_for_sure(probe, b"")
                probe = ""
        self.delivered.clear()

    def poll(self, timeout_s: float, others: Sequence[Any] = ()) -> list[tuple[str, bytes]]:
        """Return topics and messages. Wait until one comes, or one of `others` can be read."""
        self._exchange(0 if self._inbox else timeout_s, others)
        messages, self._inbox = self._inbox, []
        self._unacknowledged += messages
        return [(each.topic, bytes(each.payload)) for each in messages if not each.retain]

    def acknowledge(self) -> None:
        """Tell the broker that all that `poll` has returned is safe."""
        messages, self._unacknowledged = self._unacknowledged, []
        for message in messages:
            self._paho.ack(message.mid, message.qos)

    def publish(self, topic: str, message: bytes) -> None:
        self._paho.publish(topic, message)

    def publish_for_sure(self, topic: str, message: bytes, tag: int = 0) -> None:
        self._sure[self._paho.publish(topic, message, qos=1).mid] = topic, message, tag

    def listen(self, topics: Sequence[str], in_place_of: Sequence[str] = ()) -> None:
        for start in range(0, len(topics), 100):
            self._paho.subscribe([(topic, 1) for topic in topics[start : start + 100]])
        for start in range(0, len(in_place_of), 100):
            self._paho.unsubscribe(list(in_place_of[start : start + 100]))

    def close(self) -> None:
        self._paho.disconnect()
        if link := self._paho.socket():
            link.close()

    def _exchange(self, timeout_s: float, others: Sequence[Any] = ()) -> None:
        client = self._paho
        if client.socket() is None:
            self._connect()
        elif self._denied and time.monotonic() - self._tried_at > KEEPALIVE_S:
            denied, self._denied, self._tried_at = self._denied, [], time.monotonic()
            for sent in denied:
                self.publish_for_sure(*sent)
        link: Any = client.socket()
        is_buffered = isinstance(link, ssl.SSLSocket) and link.pending()
        timeout_s = 0 if is_buffered else min(timeout_s, 0.01) if client.want_write() else timeout_s
        if link in wait([*filter(None, [link]), *others], timeout_s) or is_buffered:
            for _ in range(MOST_READ):
                before = len(self._inbox), len(self.delivered)
                client.loop_read()
                if before == (len(self._inbox), len(self.delivered)):
                    break
        client.loop_write()
        client.loop_misc()
        if client.socket() is None and self.is_ready:
            self.is_ready, self.problem = False, "the connection was lost"

    def _connect(self) -> None:
        if time.monotonic() - self._tried_at < RETRY_S:
            return
        self._tried_at, self.is_ready, self._unacknowledged = time.monotonic(), False, []
        options: dict[str, Any] = {}
        if not self.broker.is_embedded:
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum = MOST_UNACKNOWLEDGED
            properties.SessionExpiryInterval = SESSION_S if self._session else 0
            options = {"clean_start": not self._session, "properties": properties}
        try:
            self._paho.connect(self.broker.host, self.broker.port, KEEPALIVE_S, **options)
        except ssl.SSLCertVerificationError as error:
            self._is_fatal = True
            self.problem = (
                f"its certificate is not trusted ({error.verify_message}); set SUBNYQ_MQTT_CA"
            )
        except ssl.SSLError, ConnectionResetError:
            self.problem = SPEECHLESS
        except OSError as error:
            self.problem = f"can't be reached ({error.strerror or error}); check that it is running"

    def _connected(self, _: paho.Client, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        if reason.is_failure:
            keys = "TOKEN" if self.broker.is_embedded else "MQTT_USERNAME and SUBNYQ_MQTT_PASSWORD"
            self._is_fatal, self.problem = True, f"refused us ({reason}); check SUBNYQ_{keys}"
        else:
            self.listen(self._topics)
            self.on_join()

    def _subscribed(self, _: paho.Client, __: Any, ___: int, reasons: Any, ____: Any) -> None:
        if not any(reason.is_failure for reason in reasons):
            self.is_ready, self.problem = True, ""
        elif not self.is_ready:
            self._is_fatal = True
            self.problem = f"won't let us read {self._topics[0]}; check its access list"

    def _published(self, number: int, reason: Any) -> None:
        if not (sent := self._sure.pop(number, None)):
            return
        if reason.is_failure:
            self._denied.append(sent)
            self.problem = f"won't let us write {sent[0]}; check its access list"
        else:
            self.delivered.append(sent[2])
            self.problem = self.problem if self._denied or not self.is_ready else ""
