"""Read a request's body, within a size and a time."""

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from proxy.deadlines import Deadline, Deadlines
from proxy.errors import ApiError


async def read_body(receive: Receive, deadlines: Deadlines, most_bytes: int, seconds: float) -> bytes:
    earlier = bytearray()
    try:
        with Deadline(deadlines, seconds):
            while (message := await receive())["type"] == "http.request":
                chunk: bytes = message.get("body", b"")
                if len(earlier) + len(chunk) > most_bytes:
                    raise too_large(most_bytes)
                if not message.get("more_body"):
                    return b"".join((earlier, chunk)) if earlier else chunk
                earlier += chunk
    except TimeoutError:
        problem = f"The body took more than {seconds:.0f} seconds to arrive."
        raise ApiError(408, "body_timeout", problem, headers={"connection": "close"}) from None
    raise ClientDisconnect


def too_large(most_bytes: int) -> ApiError:
    return ApiError(413, "body_too_large", f"The body is larger than {most_bytes} bytes.")
