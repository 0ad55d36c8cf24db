"""HTTP to providers, on aiohttp's connection pool and parser.

`ClientSession` is left out. It would add cookies, redirects, re-quoted paths and a total timeout, none of
which is wanted here, and it costs more per request than the whole chain.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Protocol
from weakref import WeakSet

from aiohttp import ClientError, ClientRequest, ClientTimeout, StreamReader, TCPConnector
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from aiohttp.streams import EofStream
from yarl import URL

from proxy.errors import ProviderError
from proxy.providers import Provider

POOL_IDLE_SECONDS = 4.0  # below the 5 s after which common servers close an idle connection
READ_BUFFER_BYTES = 2**15
_BROKEN = (ClientError, HttpProcessingError, EofStream, OSError, RuntimeError)


class Exchange(Protocol):
    """One request and its response. Failures are ProviderErrors."""

    sent: bool
    status: int
    headers: Mapping[str, str]

    async def open(self, path: str, headers: Mapping[str, str], body: bytes) -> None: ...

    async def read(self) -> bytes:
        """Whatever has arrived, or nothing at the end."""

    def at_end(self) -> bool: ...

    def close(self) -> None:
        """Before the end, this cancels the call."""


class Upstream:
    def __init__(self) -> None:
        self.pool = TCPConnector(limit=0, keepalive_timeout=POOL_IDLE_SECONDS)
        self.fresh = TCPConnector(limit=0, force_close=True)
        self.used: WeakSet[ResponseHandler] = WeakSet()

    def exchange(self, provider: Provider) -> Exchange:
        if provider.type.simulated:
            from proxy.mock.provider import MockExchange

            return MockExchange()
        return HttpExchange(self, provider)

    async def close(self) -> None:
        await self.pool.close()
        await self.fresh.close()


@lru_cache(maxsize=4096)
def _endpoint(provider: Provider, path: str) -> tuple[ClientRequest, ClientTimeout, bytes]:
    """Where to connect, and the part of the request's head that never changes."""
    url, config = URL(provider.base_url + path, encoded=True), provider.config
    headers = {
        "host": str(url.host_port_subcomponent),
        "user-agent": "tokentill",
        "content-type": "application/json",
    }
    head = b"POST %b HTTP/1.1\r\n%b" % (url.raw_path_qs.encode(), _lines(headers | provider.headers))
    request = ClientRequest("POST", url, proxy=URL(config.proxy) if config.proxy else None)
    return request, ClientTimeout(connect=config.connect_timeout), head


def _lines(headers: Mapping[str, str]) -> bytes:
    return "".join([f"{name}: {value}\r\n" for name, value in headers.items()]).encode()


class HttpExchange:
    sent = False
    status = 0
    headers: Mapping[str, str] = {}
    _connection: Connection | None = None
    _content: StreamReader

    def __init__(self, upstream: Upstream, provider: Provider) -> None:
        self._upstream = upstream
        self._provider = provider

    async def open(self, path: str, headers: Mapping[str, str], body: bytes) -> None:
        provider, upstream = self._provider, self._upstream
        request, timeout, head = _endpoint(provider, path)
        if provider.signer:
            headers = {**headers, **await provider.signer.sign(provider.base_url + path, body)}
        extra = _lines({k: v for k, v in headers.items() if k not in provider.headers}) if headers else b""
        wire = b"%b%bcontent-length: %d\r\n\r\n%b" % (head, extra, len(body), body)
        for connector in (upstream.pool, upstream.fresh):
            protocol = await self._connect(connector, request, timeout)
            try:
                return await self._converse(protocol, wire)
            except _BROKEN as error:
                self.close()
                # A pooled connection that the provider had just closed is worth one more try.
                answered = isinstance(error, HttpProcessingError) or hasattr(
                    getattr(error, "message", 0), "code"
                )
                if answered or protocol not in upstream.used:
                    break
        raise ProviderError("provider_cut", "The provider closed the connection without an answer.")

    async def _connect(
        self, connector: TCPConnector, request: ClientRequest, timeout: ClientTimeout
    ) -> ResponseHandler:
        try:
            self._connection = await connector.connect(request, [], timeout)
        except TimeoutError:
            raise ProviderError(
                "provider_timeout", "The provider could not be reached in time.", 504
            ) from None
        except _BROKEN:
            raise ProviderError("provider_unreachable", "The provider could not be reached.") from None
        assert self._connection.protocol is not None
        return self._connection.protocol

    async def _converse(self, protocol: ResponseHandler, wire: bytes) -> None:
        protocol.set_response_params(read_until_eof=True, read_bufsize=READ_BUFFER_BYTES)
        if protocol.transport:
            protocol.transport.write(wire)
            self.sent = True
        while self.status < 200:  # past any interim response
            message, self._content = await protocol.read()
            self.status, self.headers = message.code, message.headers
        self._upstream.used.add(protocol)

    async def read(self) -> bytes:
        try:
            return await self._content.readany()
        except _BROKEN:
            raise ProviderError("provider_cut", "The provider's reply ended before it was whole.") from None

    def at_end(self) -> bool:
        return self._content.at_eof()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is None:
            return
        transport = connection.transport
        if transport and transport.get_write_buffer_size():  # a close would wait for the provider to read it
            transport.abort()
        if self.status >= 200:
            connection.release()  # which closes it, unless the reply was read to its end
        else:
            connection.close()
