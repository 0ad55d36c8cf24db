"""The official SDKs complete a round trip to a real model, and pay for exactly the usage that it reports."""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.clients.node import install_node_sdk
from tests.clients.script import weather
from tests.clients.sdks import WAYS, conversation
from tests.support.callers import PATHS, round_trip, tool

CAP = 100


def primed_history(caller):
    """A model this small calls a tool only once it has seen it done."""
    typed = {"type": "message"} if caller == "responses" else {}
    return [
        {"role": "user", "content": "What is the weather in Rome?"},
        *round_trip(caller, [("call_0", "weather", {"city": "Rome"}, weather("Rome"))]),
        {**typed, "role": "assistant", "content": "It is 18 degrees in Rome."},
        {"role": "user", "content": "What is the weather in Paris?"},
    ]


def choice(caller, mode):
    if caller == "messages":
        return {"tool_choice": {"type": "any" if mode == "required" else mode}}
    return {"tool_choice": mode}


@pytest.mark.parametrize("endpoint", PATHS)
@pytest.mark.parametrize("way", [way for way in WAYS if not way.endswith("parse")])
async def test_the_python_sdks(proxy_url, tap, account, way, endpoint):
    async with conversation(way, proxy_url, account.key, endpoint) as talk:
        talk.history += primed_history(talk.api)
        await talk.ask(CAP, **choice(talk.api, "required"))
        assert [call[1:] for call in talk.calls] == [("weather", {"city": "Paris"})]
        talk.give_results(weather)
        await talk.ask(CAP, **choice(talk.api, "none"))
        assert talk.text
        assert not talk.calls
    assert tap.paths == [PATHS[endpoint]] * 2
    assert await account.spent() == tap.cost > 0


@pytest.fixture(scope="module")
def node_program(tmp_path_factory):
    folder = install_node_sdk(tmp_path_factory.mktemp("node"))
    return shutil.copy(Path(__file__).with_name("round_trip.mjs"), folder)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_the_node_sdk(proxy_url, tap, account, node_program, stream):
    request = {
        "model": "chat",
        "messages": primed_history("chat"),
        "tools": [tool("chat")],
        "max_tokens": CAP,
    }
    command = ["node", node_program, json.dumps({"request": request, "stream": stream})]
    env = os.environ | {"OPENAI_BASE_URL": f"{proxy_url}/v1", "OPENAI_API_KEY": account.key}
    calling, answering = json.loads(await asyncio.to_thread(subprocess.check_output, command, env=env))

    assert (calling["finish_reason"], calling["message"]["content"]) == ("tool_calls", None)
    (call,) = calling["message"]["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == (
        "weather",
        {"city": "Paris"},
    )
    assert answering["message"]["content"]
    assert tap.paths == [PATHS["chat"]] * 2
    assert await account.spent() == tap.cost > 0
