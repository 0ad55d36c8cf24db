"""What a Redis URL says."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from msgspec import Meta, Struct

from billing.errors import Unusable

Address = tuple[str, int]
Layout = Literal["single", "sentinel", "cluster"]

_FORMS: dict[Layout, tuple[str, str]] = {  # the path's pattern, and an example
    "single": (r"(?:/(?P<db>\d*))?", "redis://USER:PASSWORD@HOST:6379/0"),
    "sentinel": (
        r"/(?P<name>[^/]+)(?:/(?P<db>\d*))?",
        "redis+sentinel://USER:PASSWORD@HOST:26379,HOST:26379/NAME/0",
    ),
    "cluster": (r"(?:/(?P<db>0?))?", "redis+cluster://USER:PASSWORD@HOST:6379,HOST:6379"),
}


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    prefix: Annotated[str, Meta(pattern=r"^[\w.:-]+$")] = "tokentill"
    retention_days: Annotated[float, Meta(ge=0, le=36_500)] = 7
    replicas: Annotated[int, Meta(ge=0)] = 0
    allow_eviction: bool = False
    allow_no_persistence: bool = False
    sentinel_username: str | None = None
    sentinel_password: str | None = None
    ssl_ca_certs: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_check_hostname: bool = True


class Settings(Struct, frozen=True):
    layout: Layout
    seeds: list[Address]
    name: str  # the Sentinels' name for the primary
    options: Options
    server: dict[str, Any]  # arguments for a redis-py connection
    sentinel: dict[str, Any]


def parse_url(url: str) -> Settings:
    scheme = url.partition("://")[0]
    layout: Layout = "sentinel" if "+sentinel" in scheme else "cluster" if "+cluster" in scheme else "single"
    pattern, example = _FORMS[layout]
    try:
        parts = urlsplit(url.replace("[", "%5B").replace("]", "%5D"))  # urlsplit takes one IPv6 host at most
        hosts = parts.netloc.rpartition("@")[2].split(",")
        seeds = [_address(unquote(host), 26379 if layout == "sentinel" else 6379) for host in hosts]
        path = re.fullmatch(pattern, parts.path)
        if (
            not path
            or "@" in parts.path + parts.query
            or "#" in url
            or (layout == "single" and len(seeds) > 1)
        ):
            raise ValueError
    except ValueError:  # its text may quote a part of the password
        raise Unusable(f"write the URL as {example}, percent-encoded") from None
    try:
        options = msgspec.convert(dict(parse_qsl(parts.query, keep_blank_values=True)), Options, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(Options.__struct_fields__)
        raise Unusable(f"the Redis URL has a bad option ({error}); the options are {known}") from None

    tls = {name: value for name, value in msgspec.structs.asdict(options).items() if name.startswith("ssl_")}
    if scheme.partition("+")[0] not in ("rediss", "valkeys"):
        if "ssl_" in parts.query:
            raise Unusable("the ssl_ options need TLS: start the URL with rediss")
        tls = {}
    login = {"username": unquote(parts.username or ""), "password": unquote(parts.password or "")}
    return Settings(
        layout,
        seeds,
        name=unquote(path.groupdict().get("name", "")),
        options=options,
        server={**tls, **login, "db": int(path["db"] or 0)},
        sentinel={**tls, "username": options.sentinel_username, "password": options.sentinel_password},
    )


def _address(text: str, default_port: int) -> Address:
    parts = urlsplit(f"//{text}")
    if not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or default_port
