"""A conversation held through an official Python SDK, which replays each turn exactly as the SDK gave it."""

import json
import ssl
from contextlib import asynccontextmanager

import anthropic
import openai
import pydantic

from tests.support.callers import CAP_FIELDS, tool

WAYS = [
    *(f"{api}.{method}" for api in ("chat", "responses") for method in ("create", "parse", "stream")),
    "messages.create",
    "messages.stream",
]
_UNUSED_TLS = ssl.SSLContext(
    ssl.PROTOCOL_TLS_CLIENT
)  # loading the trust store would be most of a test's time


class Weather(pydantic.BaseModel):
    """Say how warm it is in a city."""

    city: str


class Conversation:
    """After `ask`, `text` and `calls` (id, name, arguments) are those of the model's turn."""

    def __init__(self, client, way, model):
        self.client, self.model = client, model
        self.api, self.method = way.split(".")
        self.streams = self.method == "stream"
        self.history = []
        self.text, self.calls = "", []

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    async def ask(self, cap=1000, **options):
        request = {"model": self.model, "tools": [self._tool()], CAP_FIELDS[self.api]: cap, **options}
        await getattr(self, f"_ask_{self.api}")(request)

    def give_results(self, run):
        results = [(call_id, run(**arguments)) for call_id, _, arguments in self.calls]
        if self.api == "chat":
            self.history += [{"role": "tool", "tool_call_id": i, "content": r} for i, r in results]
        elif self.api == "responses":
            self.history += [{"type": "function_call_output", "call_id": i, "output": r} for i, r in results]
        else:
            blocks = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, r in results]
            self.history.append({"role": "user", "content": blocks})

    def _tool(self):
        """The helpers that parse take only strict tools."""
        if self.method == "create" or self.api == "messages":
            return tool(self.api)
        return openai.pydantic_function_tool(Weather, name="weather")

    async def _send(self, resource, final, **request):
        if not self.streams:
            return await getattr(resource, self.method)(**request)
        async with resource.stream(**request) as stream:
            return await getattr(stream, final)()

    def _arguments(self, function):
        if self.method == "create":
            return json.loads(function.arguments)
        return function.parsed_arguments.model_dump()

    async def _ask_chat(self, request):
        reply = await self._send(
            self.client.chat.completions, "get_final_completion", messages=self.history, **request
        )
        message = reply.choices[0].message
        self.history.append(message)
        self.text = message.content or ""
        self.calls = [(c.id, c.function.name, self._arguments(c.function)) for c in message.tool_calls or ()]

    async def _ask_responses(self, request):
        reply = await self._send(self.client.responses, "get_final_response", input=self.history, **request)
        self.history += reply.output
        self.text = reply.output_text
        self.calls = [
            (c.call_id, c.name, self._arguments(c)) for c in reply.output if c.type == "function_call"
        ]

    async def _ask_messages(self, request):
        reply = await self._send(self.client.messages, "get_final_message", messages=self.history, **request)
        self.history.append({"role": "assistant", "content": reply.content})
        self.text = "".join(block.text for block in reply.content if block.type == "text")
        self.calls = [(b.id, b.name, b.input) for b in reply.content if b.type == "tool_use"]


def sdk_for(way):
    return anthropic if way.startswith("messages") else openai


def client_of(sdk, url, key):
    options = {
        "api_key": key,
        "max_retries": 0,
        "http_client": sdk.DefaultAsyncHttpxClient(verify=_UNUSED_TLS),
    }
    if sdk is anthropic:
        return anthropic.AsyncAnthropic(base_url=url, **options)
    return openai.AsyncOpenAI(base_url=f"{url}/v1", **options)


@asynccontextmanager
async def conversation(way, url, key, model):
    async with client_of(sdk_for(way), url, key) as client:
        yield Conversation(client, way, model)
