"""The broker of a service that is given none."""

import hmac
import logging
from dataclasses import dataclass

from amqtt.broker import Broker as Amqtt
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

from subnyq.service.access import LOOPBACK


class TokenCheck(BaseAuthPlugin):  # type: ignore[misc]
    @dataclass
    class Config:
        token: str = ""

    async def authenticate(self, *, session: Session) -> bool:
        token = self._get_config_option("token")
        return hmac.compare_digest((session.password or "").encode(), token.encode())


async def start_broker(port: int, token: str) -> Amqtt:
    for name in ("amqtt", "transitions"):  # they report every client that leaves rudely
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = Amqtt(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}},
            "plugins": {f"{__name__}.TokenCheck": {"token": token}},
        }
    )
    await broker.start()
    return broker
