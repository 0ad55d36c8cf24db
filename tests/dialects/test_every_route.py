"""Any caller, any provider: the same calls and the same bill, however the bytes are cut."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wire
from tests.support.callers import PATHS, ask, hear, round_trip, tool
from tests.support.provider import DROP, Reply, scripted_provider
from tests.support.proxy import running_proxy, standard_config
from tests.support.sent import cap_of, check_vendor_rules, tool_history
from tests.support.wire import WIRES, Said

ROUTES = [(caller, model) for caller in PATHS for model in WIRES]
every_route = pytest.mark.parametrize(("caller", "model"), ROUTES)

words = st.text(min_size=1, max_size=30).filter(str.strip)
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(10**25), 10**25)
    | st.floats(-1e9, 1e9).map(lambda x: round(x, 3))
    | st.text(max_size=12)
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)
arguments = st.dictionaries(st.text(max_size=6), values, max_size=3)
names = st.sampled_from(["weather", "now"])
answers = st.builds(
    Said,
    text=st.text(max_size=30),
    calls=st.lists(st.tuples(names, arguments), max_size=3).map(
        lambda calls: [(f"new_{i}", *call) for i, call in enumerate(calls)]
    ),
    finish=st.sampled_from(["stop", "stop", "length"]),
    thought=st.text(max_size=10),
    signature=st.sampled_from(["", "c2ln"]),
    input=st.integers(1, 5000),
    cache_read=st.integers(0, 5000),
    output=st.integers(1, 500),
)
histories = st.lists(st.lists(st.tuples(names, arguments, words), min_size=1, max_size=3), max_size=3)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Hypothesis runs each example as a plain function, so these tests share one loop and one proxy."""
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        provider = runner.run(stack.enter_async_context(scripted_provider()))
        config = standard_config(provider.url)
        proxy = runner.run(stack.enter_async_context(running_proxy(tmp_path_factory.mktemp("proxy"), config)))
        yield runner, proxy, provider
        runner.run(stack.aclose())


@every_route
@settings(max_examples=25)
@given(history=histories, said=answers, offsets=st.lists(st.integers(0, 10**6), max_size=12))
def test_random_conversations_give_the_same_calls_and_bill(running, caller, model, history, said, offsets):
    runner, proxy, provider = running
    rounds = [[(f"old_{r}_{i}", *call) for i, call in enumerate(calls)] for r, calls in enumerate(history)]
    turns = [turn for calls in rounds for turn in round_trip(caller, calls)]
    tools = [tool(caller), tool(caller, "now")]
    spellings = set()
    for stream in (False, True):
        provider.answer(wire.reply(model, said, stream).cut_at(offsets))
        heard = hear(
            caller, runner.run(ask(proxy, caller, model, history=turns, cap=600, tools=tools, stream=stream))
        )

        check_vendor_rules(model, provider.last.body)
        old = [call for calls in rounds for call in calls]
        assert tool_history(provider.last.body) == (
            [call[:3] for call in old],
            [(call[0], call[3]) for call in old],
        )
        assert cap_of(provider.last.body) == 600
        assert (heard.error, heard.text, heard.parsed_calls) == (None, said.text, said.calls)
        assert heard.finish == ("tool_calls" if said.calls and said.finish == "stop" else said.finish)
        assert (heard.prompt_tokens, heard.output_tokens) == (said.input + said.cache_read, said.output)
        assert runner.run(proxy.last_charge()).cost == said.cost
        spellings.add(json.dumps(heard.calls))
    assert len(spellings) == 1 or caller == "messages"  # whose unstreamed arguments are no string


SAID = Said("Let me look that up.", [("call_1", "weather", {"city": "Paris"})])


@every_route
@pytest.mark.parametrize("ending", [[], [DROP], [b"data: {broken\n\n" + b"\0" * 12]])
def test_a_stream_that_just_stops_is_an_error(running, caller, model, ending):
    runner, proxy, provider = running
    whole = wire.reply(model, SAID, stream=True)
    provider.answer(Reply([*whole.chunks[: len(whole.chunks) * 2 // 3], 0.01, *ending], whole.content_type))
    answer = runner.run(ask(proxy, caller, model, tools=[tool(caller)], stream=True))
    heard = hear(caller, answer)
    assert (answer.status, heard.finish) == (200, None)
    assert heard.error["code"] in ("provider_cut", "provider_garbled")
    assert b"[DONE]" not in answer.raw
    charge = runner.run(proxy.last_charge())
    assert charge.estimated and 0 < charge.usage.output < 20


FAILURES = {
    "chat": wire.sse({"error": {"message": "secret text", "type": "rate_limit_error"}}),
    "responses": wire.sse(
        {"type": "error", "code": "rate_limit_exceeded", "message": "secret text"}, named=True
    ),
    "messages": wire.sse(
        {"type": "error", "error": {"type": "rate_limit_error", "message": "secret text"}}, named=True
    ),
    "converse": Reply([wire.aws_frame("throttlingException", {"message": "secret text"}, "exception")]),
    "gemini": wire.sse({"error": {"code": 429, "message": "secret text"}}),
}


@every_route
def test_a_failure_in_mid_stream_arrives_as_an_error(running, caller, model):
    runner, proxy, provider = running
    whole = wire.reply(model, SAID, stream=True)
    provider.answer(Reply([*whole.chunks[:5], 0.01, *FAILURES[model].chunks], whole.content_type))
    answer = runner.run(ask(proxy, caller, model, stream=True))
    heard = hear(caller, answer)
    assert (heard.finish, heard.error["code"]) == (None, "provider_rate_limit")
    assert SAID.text.startswith(heard.text) and heard.text
    assert b"secret" not in answer.raw
    if caller == "responses":
        assert [event["sequence_number"] for event in answer.events] == list(range(len(answer.events)))
        assert answer.events[-1]["response"]["status"] == "failed"


@every_route
def test_a_failure_as_the_first_frame_gets_a_real_status_and_is_free(running, caller, model):
    runner, proxy, provider = running
    before = runner.run(proxy.wallet())
    provider.answer(Reply(FAILURES[model].chunks, wire.reply(model, SAID, stream=True).content_type))
    assert runner.run(ask(proxy, caller, model, stream=True)).status == 429
    assert runner.run(proxy.wallet()) == before


@every_route
@pytest.mark.parametrize("stream", [False, True])
def test_a_provider_that_ignores_the_stream_flag_still_serves(running, caller, model, stream):
    runner, proxy, provider = running
    provider.answer(wire.reply(model, SAID, not stream))
    answer = runner.run(ask(proxy, caller, model, stream=stream))
    assert ("event-stream" in answer.headers["content-type"]) == stream
    assert hear(caller, answer).parsed_calls == SAID.calls
    assert runner.run(proxy.last_charge()).cost == SAID.cost


@every_route
def test_nothing_is_buffered(running, caller, model):
    runner, proxy, provider = running

    async def first_words_arrive_while_the_provider_waits():
        whole, gate = wire.reply(model, SAID, stream=True), asyncio.Event()
        first = next(index for index, chunk in enumerate(whole.chunks) if b'"Let m"' in chunk) + 1
        provider.answer(Reply([*whole.chunks[:first], gate, *whole.chunks[first:]], whole.content_type))
        request = {
            "model": model,
            "stream": True,
            "input" if caller == "responses" else "messages": [{"role": "user", "content": "Hi"}],
        }
        async with asyncio.timeout(10), proxy.open(PATHS[caller], request) as response:
            await response.content.readuntil(b"Let m")
            gate.set()
            await response.read()
            return response.headers

    headers = runner.run(first_words_arrive_while_the_provider_waits())
    assert (headers["x-accel-buffering"], headers["cache-control"]) == ("no", "no-cache")


@every_route
def test_a_two_megabyte_event_passes(running, caller, model, monkeypatch):
    runner, proxy, provider = running
    monkeypatch.setattr(wire, "pieces", lambda text: [text])
    provider.answer(wire.reply(model, Said("é" * 10**6), stream=True))
    assert hear(caller, runner.run(ask(proxy, caller, model, stream=True))).text == "é" * 10**6


@every_route
@settings(max_examples=20)
@given(data=st.data(), stream=st.booleans())
def test_a_mangled_reply_gives_no_500_and_leaks_no_hold(running, caller, model, data, stream):
    runner, proxy, provider = running
    whole = wire.reply(model, Said("Hi", SAID.calls, thought="Hm", signature="c2ln"), stream)
    index = data.draw(st.integers(0, len(whole.chunks) - 1))
    whole.chunks[index] = mangled_frame(whole.chunks[index], data)
    provider.answer(whole)
    answer = runner.run(ask(proxy, caller, model, stream=stream))
    assert answer.status in (200, 400, 502)
    assert b"internal_error" not in answer.raw
    runner.run(proxy.quiet())


def mangled(value, data):
    """The value with one of its nodes replaced or removed."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 9)) == 0:
        return data.draw(values)
    place = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    if data.draw(st.integers(0, 9)) == 0:
        del copy[place]
    else:
        copy[place] = mangled(value[place], data)
    return copy


def mangled_frame(frame, data):
    if frame.startswith(b"\0"):
        headers_end = 12 + int.from_bytes(frame[4:8])
        name = frame.partition(b":event-type\x07")[2][2:].partition(b"\r")[0].decode()
        return wire.aws_frame(name, mangled(json.loads(frame[headers_end:-4]), data))
    head, mark, text = frame.rpartition(b"data: ")
    return (
        head + mark + json.dumps(mangled(json.loads(text.replace(b"[DONE]", b"0")), data)).encode() + b"\n\n"
    )


@every_route
@settings(max_examples=40)
@given(data=st.data())
def test_a_mangled_request_gives_no_500_and_leaks_no_hold(running, caller, model, data):
    runner, proxy, provider = running
    provider.fallback = lambda received: wire.reply(model, SAID, stream=False)
    body = mangled(RICH[caller], data)
    answer = runner.run(
        proxy.post(PATHS[caller], body | {"model": model} if isinstance(body, dict) else body)
    )
    assert answer.status in (200, 400, 402), answer.raw
    runner.run(proxy.quiet())


def _rich(caller, parts, **fields):
    history = round_trip(caller, [("a", "weather", {"city": "Oslo"}, "cold")], "Looking.")
    turns = [{"role": "user", "content": parts}, *history]
    return {
        "input" if caller == "responses" else "messages": turns,
        "tools": [tool(caller, description="d")],
        "temperature": 1,
        **fields,
    }


PIXEL = "data:image/png;base64,AAAA"
CLOSED = {
    "type": "object",
    "properties": {"a": {"$ref": "#/$defs/a"}},
    "required": ["a"],
    "additionalProperties": False,
    "$defs": {"a": {"type": "string"}},
}
RICH = {
    "chat": _rich(
        "chat",
        [
            {"type": "text", "text": "json", "cache_control": {"type": "ephemeral"}},
            {"type": "image_url", "image_url": {"url": PIXEL}},
        ],
        tool_choice={
            "type": "allowed_tools",
            "allowed_tools": {
                "mode": "auto",
                "tools": [{"type": "function", "function": {"name": "weather"}}],
            },
        },
        response_format={
            "type": "json_schema",
            "json_schema": {"name": "r", "schema": CLOSED, "strict": False},
        },
        max_tokens=50,
        stream_options={"include_usage": True},
    ),
    "responses": _rich(
        "responses",
        [{"type": "input_text", "text": "json"}, {"type": "input_image", "image_url": PIXEL}],
        tool_choice={"type": "function", "name": "weather"},
        text={"format": {"type": "json_schema", "name": "r", "schema": CLOSED}},
        reasoning={"effort": "low"},
        include=["reasoning.encrypted_content"],
        prompt_cache_options={"mode": "explicit"},
    ),
    "messages": _rich(
        "messages",
        [
            {"type": "text", "text": "hi"},
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        ],
        system=[{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
        tool_choice={"type": "auto", "disable_parallel_tool_use": True},
        thinking={"type": "enabled", "budget_tokens": 2000},
        context_management={"edits": [{"type": "clear_thinking_20251015"}]},
        max_tokens=3000,
    ),
}
