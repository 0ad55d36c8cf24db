"""Rate cards, and the arithmetic that turns usage into money."""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct
from msgspec.structs import astuple

from billing.money import UNIT
from billing.usage import Usage

MILLION = 10**6
STANDARD = "default"
_PERCENT = 100 * UNIT


class Rates(Struct, frozen=True, array_like=True):
    """Nanos per million tokens of each bucket."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int

    @classmethod
    def complete(cls, given: Mapping[str, int]) -> Self:
        """Fill in missing cache rates with the most that providers charge for them."""
        plain = given["input"]
        write = given.get("cache_write", -(-plain * 5 // 4))
        return cls(
            input=plain,
            output=given["output"],
            cache_read=given.get("cache_read", plain),
            cache_write=write,
            cache_write_1h=given.get("cache_write_1h", max(write, plain * 2)),
        )

    def scaled(self, input_percent: int, output_percent: int) -> "Rates":
        plain, _, *cache = (-(-rate * input_percent // 100) for rate in astuple(self))
        return Rates(plain, -(-self.output * output_percent // 100), *cache)

    def worth(self, usage: Usage) -> int:
        """The tokens' exact worth, in millionths of a nano."""
        return (
            usage.input * self.input
            + usage.output * self.output
            + usage.cache_read * self.cache_read
            + usage.cache_write * self.cache_write
            + usage.cache_write_1h * self.cache_write_1h
        )


def to_nanos(worth: int, markup: int = 0) -> int:
    """Add a markup (in billionths of a percent) to a worth, and round up: a request's one rounding."""
    return -(-worth * (_PERCENT + markup) // (MILLION * _PERCENT)) if markup else -(-worth // MILLION)


# A card is (prompt tokens above which the rates apply, rates), in rising order and starting from 0.
Card = tuple[tuple[int, Rates], ...]

# What a service tier with no card of its own may cost, as a percentage of the standard rates.
_UNPRICED_TIERS = {"priority": 250, "fast": 250, "ultrafast": 600}


class Price(Struct, frozen=True):
    """All that a model can cost."""

    cards: Mapping[str, Card]  # by service tier
    fees: Mapping[str, int] = {}  # nanos per call of a hosted tool; "request" is due on every call
    writes_priced: bool = False  # a cache-write rate was given, so writes can happen unasked
    source: str = "config"

    def tier_named(self, reported: str) -> str:
        """The tier to bill and record for the one that a provider reports."""
        if reported == "priority" and reported not in self.cards and "fast" in self.cards:
            return "fast"  # OpenAI reports the one as the other
        return reported if reported in self.cards or reported in _UNPRICED_TIERS else STANDARD

    def rates(self, prompt_tokens: int, tier: str = STANDARD) -> Rates:
        """The rates for a whole request, output included, which the size of its prompt selects."""
        card = self.cards.get(tier)
        if card is None:
            percent = _UNPRICED_TIERS.get(tier, 100)
            return self.rates(prompt_tokens).scaled(percent, percent)
        chosen = card[0][1]
        for above, rates in card:
            if prompt_tokens > above:
                chosen = rates
        return chosen

    def dearest(self, prompt_tokens: int, tier: str, writes: bool, long_writes: bool) -> tuple[int, int]:
        """The highest input and output rates that a request of up to this size could be charged."""
        input_rate = output_rate = 0
        # A provider may serve any tier as the standard one.
        for name in {tier, STANDARD}:
            for above, rates in self.cards.get(name, ()):
                if above <= prompt_tokens:
                    write = rates.cache_write if writes or self.writes_priced else 0
                    long_write = rates.cache_write_1h if long_writes else 0
                    input_rate = max(input_rate, rates.input, rates.cache_read, write, long_write)
                    output_rate = max(output_rate, rates.output)
        return input_rate, output_rate

    def fees_worth(self, hosted_calls: Mapping[str, int] | None) -> int:
        """The fees' worth, in the unit of `Rates.worth`."""
        nanos = self.fees.get("request", 0)
        if hosted_calls:
            nanos += sum(self.fees.get(name, 0) * count for name, count in hosted_calls.items())
        return nanos * MILLION
