"""The sinks' HTTP client. A URL or a reply may hold a secret, so no error quotes either."""

from collections.abc import Mapping
from typing import NamedTuple

import aiohttp

from billing.sinks.base import Outage, Rejection

TIMEOUT_SECONDS = 10.0
_ENOUGH_BYTES = 2**16
_BLAMES_THE_EVENT = (400, 413, 422)  # a 401, 403 or 404 is the config's fault, and would befall every event


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: float

    def check(self) -> None:
        if self.status in _BLAMES_THE_EVENT:
            raise Rejection(f"status {self.status}")
        if not 200 <= self.status < 300:
            raise Outage(f"status {self.status}", self.retry_after)


class Http:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            headers={"user-agent": "tokentill"},
        )

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Answer:
        async with self._session.post(url, headers=headers, data=body, allow_redirects=False) as response:
            reply = b""
            while len(reply) < _ENOUGH_BYTES and (chunk := await response.content.readany()):
                reply += chunk
            wait = response.headers.get("retry-after", "")
            return Answer(response.status, reply, float(wait) if wait.isdecimal() else 0)

    async def close(self) -> None:
        await self._session.close()
