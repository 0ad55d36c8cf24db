"""Moves everything from one ledger to another, through a file of JSON Lines.

The first line gives the format and the currency, each next one a record, and the last a checksum:

    {"tokentill": 1, "currency": "USD"}
    {"wallet": {"account": "acme", "balance": 5000000000, ...}}
    {"records": 1, "sha256": "..."}
"""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, aclosing
from itertools import islice
from typing import IO, get_args

import msgspec
from msgspec import Struct

from billing.errors import BadArchive, Unavailable, Unusable
from billing.ledger import Portable
from billing.records import Record

VERSION = 1
_PAGE = 500

Progress = Callable[[int], None]  # is told now and then how many records have been moved


class _Header(Struct):
    tokentill: int
    currency: str


class _Trailer(Struct):
    records: int
    sha256: str  # of all the lines before it


_NAMES = {kind: kind.__name__.lower() for kind in get_args(Record)}
_DECODERS = {name: msgspec.json.Decoder(kind) for kind, name in _NAMES.items()}
_read_line = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_write_lines = msgspec.json.Encoder().encode_lines


async def export_ledger(ledger: object, file: IO[bytes], progress: Progress | None = None) -> int:
    """Write all of a ledger, and return the number of records."""
    source = _portable(ledger)
    header = _write_lines([_Header(VERSION, source.currency)])
    file.write(header)
    digest, count = hashlib.sha256(header), 0
    async with aclosing(source.snapshot()) as pages:
        async for page in pages:
            lines = _write_lines([{_NAMES[type(record)]: record} for record in page])
            file.write(lines)
            digest.update(lines)
            count += len(page)
            if progress:
                progress(count)
    file.write(_write_lines([_Trailer(count, digest.hexdigest())]))
    return count


async def import_ledger(ledger: object, file: IO[bytes], progress: Progress | None = None) -> int:
    """Fill an empty ledger, and return the number of records. The whole file is checked first."""
    target = _portable(ledger)
    if not await target.is_empty():
        raise Unusable("this ledger already has accounts or keys: import into an empty one")
    with ExitStack() as stack:
        if not file.seekable():
            piped, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(piped, file)
            file.seek(0)
        start = file.tell()
        total = _verify(file, target.currency)
        file.seek(start)
        records, count = _records(islice(file, 1, total + 1)), 0
        while page := list(islice(records, _PAGE)):
            try:
                await target.restore(page)
            except Unavailable as error:
                raise Unavailable(
                    f"{error}; the import is unfinished: empty the ledger and start again"
                ) from error
            count += len(page)
            if progress:
                progress(count)
    return count


def _portable(ledger: object) -> Portable:
    if not isinstance(ledger, Portable):
        raise Unusable(
            "this ledger cannot be exported or imported: it does not implement billing.ledger.Portable"
        )
    return ledger


def _verify(file: IO[bytes], currency: str) -> int:
    """The number of records in a file that is whole, and fit for this ledger."""
    last = file.readline()
    try:
        header = msgspec.json.decode(last, type=_Header)
    except msgspec.DecodeError:
        raise BadArchive("this file is not a tokentill export") from None
    if header.tokentill != VERSION:
        raise BadArchive(
            f"this export has format {header.tokentill}, and this tokentill reads format {VERSION}"
        )
    if header.currency != currency:
        raise BadArchive(f"this export is in {header.currency}, and the ledger is in {currency}")
    digest, count = hashlib.sha256(), -1
    for line in file:
        digest.update(last)
        last = line
        count += 1
    try:
        trailer = msgspec.json.decode(last, type=_Trailer)
    except msgspec.DecodeError:
        raise BadArchive("this export is cut short: its last line is missing, so export again") from None
    if trailer != _Trailer(count, digest.hexdigest()):
        raise BadArchive("this export was changed or damaged: its checksum is wrong, so export again")
    return count


def _records(lines: Iterator[bytes]) -> Iterator[Record]:
    for line in lines:
        [(name, body)] = _read_line(line).items()
        yield _DECODERS[name].decode(body)
