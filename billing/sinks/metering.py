"""What the sinks for billing services share. They are sent usage, and no other kind of entry."""

import hashlib
from typing import Any

from billing.records import Entry
from billing.sinks.base import Sink
from billing.sinks.config import ServiceConfig
from billing.sinks.http import Answer, Http
from billing.views import entry_view

_PROPERTIES = (
    "model provider key_id input_tokens cache_read_tokens cache_write_tokens output_tokens "
    "reasoning_tokens cost"
).split()


class MeteringSink(Sink):
    def __init__(self, config: ServiceConfig, http: Http) -> None:
        self._base_url, self._http = config.base_url.rstrip("/"), http
        self._auth = {"authorization": f"Bearer {config.api_key}"} if config.api_key else {}

    def wants(self, entry: Entry) -> bool:
        return entry.charge is not None

    async def post(self, path: str, content_type: str, body: bytes) -> Answer:
        return await self._http.post(self._base_url + path, self._auth | {"content-type": content_type}, body)


def event_id(entry: Entry, meter: str) -> str:
    """Stable, and different for each meter, since a service spots duplicates across all of its meters."""
    return f"{entry.id}_{hashlib.sha256(meter.encode()).hexdigest()[:8]}"


def properties(entry: Entry) -> dict[str, Any]:
    assert entry.charge
    view = entry_view(entry)
    return {name: view[name] for name in _PROPERTIES} | {"total_tokens": entry.charge.usage.total}
