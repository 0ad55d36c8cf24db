"""A URL picks the ledger. A backend's module is imported only when it is chosen."""

import importlib
import re
from typing import Protocol, cast

from billing.errors import Unusable
from billing.ledger import LEASE_SECONDS, Backend

ENTRY_POINT_GROUP = "tokentill.ledgers"

_BUILT_IN = {
    "sqlite": "sqlite",
    "postgresql": "postgres",
    "postgres": "postgres",
    **{
        server + tls + layout: "redis"
        for server in ("redis", "valkey")
        for tls in ("", "s")
        for layout in ("", "+sentinel", "+cluster")
    },
}
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://", re.IGNORECASE)


class Opener(Protocol):
    """What an entry point names. The entry point's own name is the URL scheme."""

    async def __call__(self, url: str, *, currency: str, lease_seconds: float) -> Backend: ...


async def open_ledger(url: str, *, currency: str = "USD", lease_seconds: float = LEASE_SECONDS) -> Backend:
    """Connect to a ledger, and set it up if it is new. Raises `Unusable` or `Unavailable`."""
    match = _SCHEME.match(url)
    if not match:
        raise Unusable(
            "a ledger is a URL, such as sqlite:///ledger.db, redis://HOST or postgresql://HOST/DATABASE"
        )
    scheme = match[1].lower()
    opener = _built_in(_BUILT_IN[scheme]) if scheme in _BUILT_IN else _third_party(scheme)
    return await opener(scheme + url[len(scheme) :], currency=currency, lease_seconds=lease_seconds)


def _built_in(name: str) -> Opener:
    try:
        return cast(Opener, importlib.import_module(f"{__name__}.{name}").connect)
    except ModuleNotFoundError as error:
        if error.name != "asyncpg":
            raise
        raise Unusable("a PostgreSQL ledger needs asyncpg: pip install 'tokentill[postgres]'") from None


def _third_party(scheme: str) -> Opener:
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if scheme not in installed.names:
        known = [
            "sqlite",
            "postgresql",
            "redis",
            "rediss",
            "redis+sentinel",
            "redis+cluster",
            *installed.names,
        ]
        raise Unusable(
            f"no ledger has the scheme {scheme!r}: use one of {', '.join(known)}, "
            f"or install a package that adds it to the entry-point group {ENTRY_POINT_GROUP}"
        )
    try:
        return cast(Opener, installed[scheme].load())
    except ImportError as error:
        raise Unusable(f"the {scheme} ledger cannot be loaded ({error}): install what it needs") from None
