"""The built-in stages. Each is plain ASGI middleware that holds no state of its own."""

from starlette.types import ASGIApp


class Stage:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
