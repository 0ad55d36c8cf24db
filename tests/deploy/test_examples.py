"""The examples of docs/extending.md."""

import runpy
import shutil
from pathlib import Path

import aiohttp
import pytest

from tests.observe.kit import CHAT, chat, scrape
from tests.support.proxy import open_account, serving

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def example(tmp_path):
    ignored = shutil.ignore_patterns(".tokentill")
    return lambda name: shutil.copytree(DOCS / "examples" / name, tmp_path / name, ignore=ignored)


async def test_a_stage_beside_the_config_takes_options_and_refuses_in_any_dialect(serve, example):
    server = await serve(example("stage") / "tokentill.yaml")
    tools = [{"name": "run_shell", "input_schema": {"type": "object"}}]
    async with server.open(chat("nova-lite", tools=tools, max_tokens=50), "/v1/messages") as response:
        assert (response.status, (await response.json())["type"]) == (403, "error")
    assert len((await server.ledger.entries(server.account))[0]) == 1, "only the credit"
    async with server.open(chat("nova-lite")) as response:
        assert (response.status, response.headers["x-tool-policy"]) == (200, "passed")
    assert (await server.scrape())("refusals_total", cause="tool_forbidden") == 1


async def test_the_proxy_serves_and_closes_inside_another_app(example):
    host = runpy.run_path(str(example("mount") / "host_app.py"))
    async with serving(host["app"]) as url, aiohttp.ClientSession() as session:
        _, key = await open_account(host["till"].gateway.ledger)
        async with session.get(url) as response:
            assert await response.text() == "The host app."
        async with session.post(
            f"{url}/llm{CHAT}", json=chat("nova-lite"), headers={"x-api-key": key}
        ) as response:
            assert float(response.headers["x-tokentill-cost"]) > 0
        assert (await scrape(session, f"{url}/llm"))("requests_total", status="200") == 1
    assert host["till"].gateway is None
