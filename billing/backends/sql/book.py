"""Group commit: many operations read their rows in one statement, and write them in one transaction."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from billing.backends.sql.database import Session, Write, to_json
from billing.backends.sql.tables import ENTRIES, R, Table
from billing.backends.totals import DIMENSIONS, FIGURES, Tally
from billing.errors import LedgerError

Need = tuple[Table[Any], str]

_ADD_TO_TOTALS = f"""
    INSERT INTO tokentill_totals (grain, {", ".join(DIMENSIONS + FIGURES)})
    SELECT {", ".join(f"value->>{place}" for place in range(5))},
        {", ".join(f"CAST(value->>{place} AS BIGINT)" for place in range(5, 5 + len(FIGURES)))}
    FROM ROWS_OF($1) WHERE true
    ON CONFLICT (grain, account, day, key_id, model)
    DO UPDATE SET {", ".join(f"{name} = tokentill_totals.{name} + excluded.{name}" for name in FIGURES)}
"""


class Book:
    """The rows that one transaction has read and changed."""

    def __init__(self, session: Session, writer: str) -> None:
        self.session = session
        self.now_ms = 0
        self._writer = writer
        self._known: defaultdict[Table[Any], dict[str, Any]] = defaultdict(dict)
        self._changed: defaultdict[Table[Any], dict[str, Any]] = defaultdict(dict)
        self._totals = Tally()

    async def load(self, needs: Iterable[Need]) -> None:
        wanted: defaultdict[Table[Any], list[str]] = defaultdict(list)
        for table, id in needs:
            if id not in self._known[table]:
                self._known[table][id] = None
                if "\0" not in id:  # which neither database can hold
                    wanted[table].append(id)
        if not wanted and self.now_ms:
            return
        tables = tuple(sorted(wanted, key=lambda table: table.name))
        ids = [to_json(wanted[table]) for table in tables]
        [(self.now_ms, *found)] = await self.session.fetch(_select(tables), *ids)
        for table, bodies in zip(tables, found, strict=True):
            for record in table.decode_joined(bodies):
                self._known[table][table.id_of(record)] = record

    def get(self, table: Table[R], id: str) -> R | None:
        """A record that was loaded."""
        record: R | None = self._known[table][id]
        return record

    def put(self, table: Table[R], record: R) -> None:
        id = table.id_of(record)
        self._known[table][id] = self._changed[table][id] = record

    def delete(self, table: Table[R], id: str) -> None:
        self._known[table][id] = self._changed[table][id] = None

    def count(self, names: tuple[str, ...], figures: Sequence[int]) -> None:
        """Add usage to the totals. `names` are its day, account, key and model."""
        self._totals.add(names, figures)

    def writes(self) -> list[Write]:
        writes = []
        for table, changed in self._changed.items():
            if rows := [table.row(id, record) for id, record in changed.items() if record is not None]:
                # Entries are never replaced, so the database itself would refuse a second charge.
                writes.append((table.insert if table is ENTRIES else table.upsert, to_json(rows)))
            if gone := [id for id, record in changed.items() if record is None]:
                writes.append((table.delete, to_json(gone)))
        if self._totals:
            writes.append((_ADD_TO_TOTALS, to_json(self._total_rows())))
        return writes

    def _total_rows(self) -> list[tuple[str | int, ...]]:
        rows = Tally()
        for (day, account, key_id, model), figures in self._totals.items():
            rows.add(("daily", day, account, key_id, model), figures)
            rows.add(("monthly", day[:7], account, key_id, model), figures)
            rows.add(("site", day, "", self._writer, model), figures)
        # No account's lock covers a site row. In order, two writers cannot deadlock on them.
        return [(*names, *rows[names]) for names in sorted(rows)]


@cache
def _select(tables: tuple[Table[Any], ...]) -> str:
    return "SELECT NOW_MS" + "".join(
        f", (SELECT JOINED(body) FROM {table.name} WHERE id AMONG(${number}))"
        for number, table in enumerate(tables, 1)
    )


class Step(NamedTuple):
    """One operation: `act(book, *arguments)`, which raises any `LedgerError` before it changes a row."""

    accounts: Sequence[str]
    needs: Sequence[Need]
    act: Callable[..., Awaitable[object]]
    arguments: Sequence[object]


async def commit_together(session: Session, steps: Sequence[Step], writer: str) -> list[object]:
    """Each step's result or refusal, once they are all durable."""
    await session.begin({account for step in steps for account in step.accounts})
    book = Book(session, writer)
    await book.load(need for step in steps for need in step.needs)
    results = []
    for step in steps:
        try:
            results.append(await step.act(book, *step.arguments))
        except LedgerError as refusal:
            results.append(refusal.with_traceback(None))
    await session.commit(book.writes())
    return results
