"""A real llama-server, a tap that records what it says, and a proxy process in front of both."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from billing.money import parse_amount
from tests.support import shared
from tests.support.proxy import ADMIN_TOKEN, PRICE, proxy_process, write_config
from tests.support.servers import free_port, wait_until

CONTEXT = 4096


def missing(advice):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def find_server():
    return shutil.which(os.environ.get("LLAMA_SERVER", "llama-server")) or missing(
        "needs llama-server on PATH or $LLAMA_SERVER: `micromamba install -c conda-forge 'llama.cpp=*=cpu*'`"
    )


def find_model():
    if named := os.environ.get("LIVE_MODEL"):
        return named
    model, maker = Path(sys.prefix) / "live-model.gguf", shared.FOLDER / "tools" / "make_gguf.py"
    if not model.exists():
        if not maker.exists():
            missing("needs $LIVE_MODEL: the GGUF file of a small model whose chat template has tools")
        unfinished = model.with_suffix(".part")
        env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        if subprocess.run([sys.executable, maker, unfinished], env=env).returncode:
            missing("could not make a model: set $LIVE_MODEL to the GGUF file of one that can call tools")
        unfinished.rename(model)
    return model


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("llama") / "log"
    url = f"http://127.0.0.1:{port}"
    command = [find_server(), "-m", find_model(), "--host", "127.0.0.1", "--port", str(port), "--offline"]
    command += ["--jinja", "-c", str(CONTEXT), "--parallel", "1", "--threads", "1", "--temp", "0"]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:

        def is_ready():
            assert process.poll() is None, log.read_text()
            return urllib.request.urlopen(f"{url}/health", timeout=5).status == 200

        try:
            wait_until(is_ready, "llama-server", seconds=120)
            yield url
        finally:
            process.kill()


@pytest.fixture(scope="session")
def tap_port():
    return free_port()


class Tap:
    """Passes each request on, and each reply back as it comes, keeping a copy."""

    def __init__(self, upstream):
        self.upstream = upstream
        self.paths, self.replies = [], []

    async def relay(self, request):
        self.paths.append(request.path)
        self.replies.append(copy := bytearray())
        async with aiohttp.request("POST", self.upstream + request.path, json=await request.json()) as reply:
            response = web.StreamResponse(status=reply.status, headers={"content-type": reply.content_type})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                copy += chunk
                await response.write(chunk)
        return response

    @property
    def cost(self):
        """In nanos, at the tests' price."""
        return sum(cost_of(reported_usage(reply.decode())) for reply in self.replies)


def reported_usage(reply):
    frames = [line[6:] for line in reply.split("\n") if line.startswith("data: {")] or [reply]
    usage = {}
    for frame in map(json.loads, frames):
        usage |= (frame.get("response") or frame.get("message") or frame).get("usage") or {}
    return usage


def cost_of(usage):
    if "prompt_tokens" in usage:
        cached, output = usage["prompt_tokens_details"]["cached_tokens"], usage["completion_tokens"]
        fresh = usage["prompt_tokens"] - cached
    elif "input_tokens_details" in usage:
        cached, output = usage["input_tokens_details"]["cached_tokens"], usage["output_tokens"]
        fresh = usage["input_tokens"] - cached
    else:
        fresh, cached, output = (
            usage["input_tokens"],
            usage["cache_read_input_tokens"],
            usage["output_tokens"],
        )
    counts = {"input": fresh, "cache_read": cached, "output": output}
    return sum(count * parse_amount(str(PRICE[name])) for name, count in counts.items()) // 10**6


@pytest.fixture
async def tap(llama_url, tap_port):
    tap, app = Tap(llama_url), web.Application()
    app.router.add_post("/{path:.*}", tap.relay)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", tap_port).start()
    yield tap
    await runner.cleanup()


@pytest.fixture(scope="session")
def proxy_url(llama_url, tap_port, tmp_path_factory):
    """Each model is named after the endpoint of llama-server that serves it."""
    url = f"http://127.0.0.1:{tap_port}"
    providers = {
        "chat": {"type": "openai-compatible", "base_url": f"{url}/v1"},
        "responses": {"type": "openai", "base_url": f"{url}/v1", "api_key": "unused"},
        "messages": {"type": "anthropic", "base_url": url, "api_key": "unused"},
    }
    traits = {"id": "smol", "price": PRICE, "context_window": CONTEXT, "strict": True}
    models = {name: {"provider": name, **traits} for name in providers}
    models["responses"]["dialect"] = "responses"
    config = {"admin_token": ADMIN_TOKEN, "providers": providers, "models": models}
    with proxy_process(write_config(tmp_path_factory.mktemp("proxy"), config)) as process:
        yield process.url


class Account:
    def __init__(self, url):
        self.url = url
        self.key = ""

    async def admin(self, method, path="", body=None):
        headers = {"authorization": f"Bearer {ADMIN_TOKEN}"}
        async with aiohttp.request(method, self.url + path, json=body, headers=headers) as response:
            assert response.ok, await response.text()
            return await response.json()

    async def spent(self):
        wallet = await self.admin("GET")
        assert parse_amount(wallet["held"]) == 0
        return parse_amount("1") - parse_amount(wallet["balance"])


@pytest.fixture
async def account(proxy_url):
    account = Account(f"{proxy_url}/admin/accounts/{secrets.token_hex(4)}")
    await account.admin("POST", "/credits", {"amount": "1", "reference": "opening"})
    account.key = (await account.admin("POST", "/keys", {}))["key"]
    return account
