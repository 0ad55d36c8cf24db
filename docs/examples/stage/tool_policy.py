"""A stage that refuses requests which offer the model certain tools."""

from starlette.types import ASGIApp, Receive, Scope, Send

from proxy.call import Call
from proxy.errors import ApiError


class ToolPolicy:
    def __init__(self, app: ASGIApp, *, forbidden: list[str]) -> None:
        self.app = app
        self.forbidden = frozenset(forbidden)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call = scope["tokentill"]
        for tool in call.request.tools:  # the same, whichever dialect the caller speaks
            if tool.name in self.forbidden:
                raise ApiError(
                    403, "tool_forbidden", f"The tool {tool.name!r} is not allowed.", param="tools"
                )
        call.response_headers[b"x-tool-policy"] = b"passed"
        await self.app(scope, receive, send)
