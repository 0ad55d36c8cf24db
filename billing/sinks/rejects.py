"""Entries that a sink's service would not take, kept on disk for another try."""

import fcntl
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from billing.records import Entry


class Reject(msgspec.Struct):
    reason: str
    entry: Entry


class Rejects:
    """A JSON Lines file for each batch that had any. Every method blocks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.jsonl"))

    def add(self, rejects: Sequence[Reject]) -> None:
        digest = hashlib.sha256(" ".join(reject.entry.id for reject in rejects).encode()).hexdigest()
        self.replace(self.folder / f"{rejects[0].entry.at_ms}-{digest[:16]}.jsonl", rejects)

    def replace(self, path: Path, rejects: Sequence[Reject]) -> None:
        if not rejects:
            path.unlink(missing_ok=True)
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(4).hex()}.draft")
        try:
            with draft.open("wb") as file:
                file.write(msgspec.json.Encoder().encode_lines(rejects))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def claim(path: Path) -> Iterator[list[Entry]]:
    """A file's entries, or none if another worker has it or has finished with it."""
    try:
        file = path.open("r+b")
    except FileNotFoundError:
        yield []
        return
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            rejects = msgspec.json.Decoder(Reject).decode_lines(file.read())
        except BlockingIOError:
            rejects = []
        yield [reject.entry for reject in rejects]
