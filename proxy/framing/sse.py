"""Server-sent events, as the HTML standard defines them. Comments, `id` and `retry` are dropped."""

from collections.abc import Iterator

from proxy.framing import Frame, check_size

KEEP_ALIVE = b": keep-alive\n\n"
_BOM = b"\xef\xbb\xbf"


def event(name: bytes, data: bytes) -> bytes:
    """Frame JSON, in which a line break can only be white space."""
    data = data.replace(b"\n", b" ")
    return b"event: %b\ndata: %b\n\n" % (name, data) if name else b"data: %b\n\n" % data


class SseFramer:
    def __init__(self) -> None:
        self._line = bytearray()  # the unfinished one
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        if self._after_cr or b"\r" in chunk:
            chunk = self._unix_lines(chunk)
        *lines, rest = chunk.split(b"\n")
        if lines and self._line:
            lines[0] = bytes(self._line + lines[0])
            self._line.clear()
        if rest:
            self._line += rest
            check_size(self._size + len(self._line))
        for line in lines:
            if not line:
                name, data = self._name, self._data
                self._name, self._data, self._size = b"", [], 0
                if any(data):
                    yield name, b"\n".join(data)
                continue
            field, _, value = line.removeprefix(_BOM).partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
                self._size += len(line) + 64  # a line takes memory however short it is
                check_size(self._size)
            elif field == b"event":
                self._name = value.removeprefix(b" ")

    def close(self) -> Iterator[Frame]:
        """Some hosts end without the last blank line. An event that was cut fails to parse instead."""
        self._after_cr = False
        return self.feed(b"\n\n")

    def _unix_lines(self, chunk: bytes) -> bytes:
        if not chunk:
            return chunk
        whole = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        return whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
