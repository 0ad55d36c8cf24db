"""A ledger's first opening stamps it with a format and a currency, which every later one must match."""

from billing.errors import Unusable
from billing.ledger import FORMAT_VERSION


def identity(currency: str) -> str:
    return f"{FORMAT_VERSION} {currency}"


def check_identity(stored: str, currency: str) -> None:
    version, _, kept_in = stored.partition(" ")
    if version != str(FORMAT_VERSION):
        raise Unusable(
            f"this ledger has format {version}, and this tokentill reads format {FORMAT_VERSION}: "
            "use the version that wrote it, or export with that one and import with this one"
        )
    if kept_in != currency:
        raise Unusable(
            f"this ledger is kept in {kept_in}, not {currency}: set `currency: {kept_in}`, or use another"
        )
