"""What a call consumed."""

from msgspec import Struct


class Usage(Struct, omit_defaults=True):
    """Tokens in disjoint buckets, each with a rate of its own."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 0
    reasoning: int = 0  # the part of `output` spent on reasoning; for information
    hosted_calls: dict[str, int] | None = None  # by the name of the fee that the operator set

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h

    @property
    def total(self) -> int:
        return self.prompt + self.output
