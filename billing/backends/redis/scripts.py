"""The Lua scripts, each put together from the files in lua/."""

import hashlib
from importlib.resources import files


class Script:
    """With a `#!lua` line, a replica or a full server refuses the script before it starts."""

    def __init__(self, *parts: str, runs_when_full: bool = True) -> None:
        folder = files(__package__) / "lua"
        first_line = b"#!lua flags=allow-oom" if runs_when_full else b"#!lua"
        self.source = b"\n".join(
            [first_line, *((folder / f"{part}.lua").read_bytes() for part in ("common", *parts))]
        )
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()


# A full server starts nothing new, but still takes the charges for what it has started.
RESERVE = Script("reserve", runs_when_full=False)
SETTLE = Script("entries", "holds", "settle")
TRANSFER = Script("entries", "transfer", runs_when_full=False)
SET_TERMS = Script("set_terms")
RENEW = Script("renew")
MAINTAIN = Script("entries", "holds", "maintain")
PUT_KEY = Script("put_key")
REMEMBER = Script("remember")
RECALL = Script("recall")
HISTORY = Script("entries", "history")
TOTALS = Script("totals")
SUBSCRIBE = Script("subscribe")
TAKE = Script("take")
CONFIRM = Script("confirm")
SNAPSHOT = Script("entries", "snapshot")
SNAPSHOT_PAGE = Script("snapshot_page")
RESTORE = Script("entries", "restore", runs_when_full=False)
