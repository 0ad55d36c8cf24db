"""The cursors of `History.entries`."""

NEWEST = 2**62


def parse_cursor(cursor: str | None) -> int:
    """The position that a page must stay below."""
    if not cursor:
        return NEWEST
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
        raise ValueError("this is not a cursor that the ledger gave")
    return int(cursor)
