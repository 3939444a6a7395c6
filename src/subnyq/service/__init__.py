"""The MQTT gateway for many live nodes, its store, and the ward page."""

from importlib.util import find_spec

from subnyq.errors import SubnyqError

if not all(map(find_spec, ("amqtt", "paho", "prometheus_client", "starlette", "uvicorn"))):
    raise SubnyqError(
        'this needs the service extra; in the subnyq checkout, run: pip install ".[service]"'
    )
