"""Prices from the genai-prices catalogue, as installed. It is slow to load: use it at start-up only."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import ROUND_CEILING, Decimal
from importlib.metadata import version

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from billing.money import UNIT
from billing.prices import STANDARD, Card, Price, Rates

_BUCKETS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_TIERS = {
    "flex": [{"service_tier": "flex"}],
    "priority": [{"service_tier": "priority"}],
    "fast": [{"service_tier": "fast"}, {"speed": "fast"}],
    "ultrafast": [{"service_tier": "ultrafast"}],
}
# Parts of an id that say where or when, not which model: regions, vendors, dates and revisions.
_INCIDENTAL = re.compile(
    r"^.*/|^([a-z-]+\.)+(?=[a-z])|[-@](20\d\d-?\d\d-?\d\d|latest)|(-v\d+)?(:\d+)$|(?<=-\d)[-.]0$"
)


def look_up(model_id: str, vendor: str | None, base_url: str) -> Price:
    """Raises LookupError, with the reason, unless the catalogue surely means this very model."""
    try:
        provider, model = get_snapshot().find_provider_model(
            model_id, None, vendor, None if vendor else base_url
        )
    except LookupError:
        raise LookupError(f"the price catalogue does not list {model_id!r} for this provider") from None
    if _core(model_id) != _core(model.id) and model_id.lower() not in _exact_names(model.match):
        raise LookupError(f"the price catalogue has only a doubtful match for {model_id!r}: {model.id!r}")
    standard = _through_the_day(model, None)
    if not any(getattr(price, "input_mtok", None) is not None for price in standard):
        raise LookupError(f"the price catalogue has no token prices for {model_id!r}")
    cards = {STANDARD: _card(standard)}
    for tier, contexts in _TIERS.items():
        for context in contexts:
            if any(variant.when == context for variant in model.price_variants or ()):
                cards[tier] = _card(_through_the_day(model, context))
    per_thousand = _dearest(standard, "requests_kcount", 0)
    return Price(
        cards=cards,
        fees={"request": -(-per_thousand // 1000)} if per_thousand else {},
        writes_priced=_dearest(standard, "cache_write_mtok", 0) is not None,
        source=f"genai-prices {version('genai-prices')}: {provider.id}/{model.id}",
    )


def _core(model_id: str) -> str:
    return _INCIDENTAL.sub("", model_id.lower()).replace(".", "-")


def _exact_names(clause: object) -> Iterator[str]:
    if name := getattr(clause, "equals", None):
        yield name.lower()
    for inner in getattr(clause, "or_", ()):
        yield from _exact_names(inner)


def _through_the_day(model: ModelInfo, context: dict[str, str] | None) -> list[ModelPrice]:
    """Some prices change with the hour. A card that is fixed at start-up takes the dearest."""
    now = datetime.now(UTC)
    return [model.get_prices(now + timedelta(hours=hour), context) for hour in range(24)]


def _card(prices: list[ModelPrice]) -> Card:
    values = (getattr(price, f"{bucket}_mtok", None) for price in prices for bucket in _BUCKETS)
    starts = {tier.start for value in values if isinstance(value, TieredPrices) for tier in value.tiers}
    card = []
    for above in sorted({0} | starts):
        given = {bucket: _dearest(prices, f"{bucket}_mtok", above) for bucket in _BUCKETS}
        rates = {bucket: rate for bucket, rate in given.items() if rate is not None}
        card.append((above, Rates.complete({"output": 0} | rates)))
    return tuple(card)


def _dearest(prices: list[ModelPrice], field: str, above: int) -> int | None:
    found: list[Decimal] = []
    for price in prices:
        value = getattr(price, field, None)
        if isinstance(value, TieredPrices):
            value = [value.base, *(tier.price for tier in value.tiers if tier.start <= above)][-1]
        if value is not None:
            found.append(value)
    return int((max(found) * UNIT).to_integral_value(ROUND_CEILING)) if found else None
