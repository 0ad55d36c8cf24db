"""Money is an integer count of billionths ("nanos") of the currency's unit."""

import re
from decimal import Decimal

UNIT = 10**9
# Together these stay below 2**53, where the doubles of Redis's Lua stop being exact.
MAX_BALANCE = 8_000_000 * UNIT
MAX_CREDIT_LIMIT = 1_000_000 * UNIT

_NUMBER = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][+-]?\d{1,2})?", re.ASCII)


class Amount(int):
    """Nanos, in a field that people write as a decimal."""


def parse_amount(text: str) -> int:
    """Read a decimal such as "12.50" or "1e-6" exactly. Nothing is rounded or guessed."""
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        hint = "use a point for decimals and no thousands separator" if "," in text else "write it like 12.50"
        raise ValueError(f"{text[:40]!r} is not a number: {hint}")
    numerator, denominator = Decimal(text).as_integer_ratio()
    nanos, remainder = divmod(numerator * UNIT, denominator)
    if remainder:
        raise ValueError(f"{text!r} has more than nine decimal places")
    if abs(nanos) > MAX_BALANCE:
        raise ValueError(f"{text!r} is past the maximum of {MAX_BALANCE // UNIT}")
    return nanos


def format_amount(nanos: int) -> str:
    """The exact decimal, with at least two places."""
    if nanos < 0:
        return "-" + format_amount(-nanos)
    digits = str(nanos).zfill(10)
    return f"{digits[:-9]}.{digits[-9:].rstrip('0'):0<2}"
