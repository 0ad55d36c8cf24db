"""Agent frameworks finish a tool loop with only the base URL, the key and the model changed."""

from dataclasses import replace

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.clients.script import ANSWERING, CALLING, CHECKED_NOVA, QUESTION, check_loop, queue_loop, weather
from tests.support import wire

INSTRUCTIONS = "Be brief."
SIGNATURE = "U2lnbmVkQnlUaGVPcmlnaW4="


async def run_agents_sdk(api, url, key, model, stream):
    client = AsyncOpenAI(base_url=f"{url}/v1", api_key=key)  # its default one outlives a test's event loop
    provider = agents.OpenAIProvider(openai_client=client, use_responses=api == "responses")
    config = agents.RunConfig(model_provider=provider, tracing_disabled=True)
    agent = agents.Agent(
        name="forecaster", instructions=INSTRUCTIONS, model=model, tools=[agents.function_tool(weather)]
    )
    if not stream:
        return (await agents.Runner.run(agent, QUESTION, run_config=config)).final_output
    run = agents.Runner.run_streamed(agent, QUESTION, run_config=config)
    async for _ in run.stream_events():
        pass
    return run.final_output


async def run_langchain(api, url, key, model, stream):
    if api == "messages":
        llm = ChatAnthropic(base_url=url, api_key=key, model=model)
    else:
        llm = ChatOpenAI(base_url=f"{url}/v1", api_key=key, model=model, use_responses_api=api == "responses")
    agent = create_agent(llm, [weather], system_prompt=INSTRUCTIONS)
    given = {"messages": [{"role": "user", "content": QUESTION}]}
    if not stream:
        return (await agent.ainvoke(given))["messages"][-1].text
    updates = agent.astream(given, stream_mode=["messages", "values"])
    states = [update async for mode, update in updates if mode == "values"]
    return states[-1]["messages"][-1].text


async def run_pydantic_ai(api, url, key, model, stream):
    if api == "messages":
        llm = AnthropicModel(model, provider=AnthropicProvider(base_url=url, api_key=key))
    else:
        kind = OpenAIResponsesModel if api == "responses" else OpenAIChatModel
        llm = kind(model, provider=OpenAIProvider(base_url=f"{url}/v1", api_key=key))
    agent = pydantic_ai.Agent(llm, instructions=INSTRUCTIONS, tools=[weather])

    async def watch(_context, events):
        async for _ in events:
            pass

    return (await agent.run(QUESTION, event_stream_handler=watch if stream else None)).output


FRAMEWORKS = [
    *((run_agents_sdk, api) for api in ("chat", "responses")),
    *((run, api) for run in (run_langchain, run_pydantic_ai) for api in ("chat", "responses", "messages")),
]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("model", wire.WIRES)
@pytest.mark.parametrize(("run", "api"), FRAMEWORKS)
async def test_a_tool_loop(start_proxy, provider, run, api, model, stream):
    proxy = await start_proxy(CHECKED_NOVA)
    queue_loop(provider, model, stream)
    assert await run(api, proxy.url, proxy.key, model, stream) == ANSWERING.text
    await check_loop(proxy, provider, model)
    for request in provider.requests:
        assert INSTRUCTIONS.encode() in request.raw
        assert (request.body.get("stream") or "stream" in request.path.lower()) == stream


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("model", wire.WIRES)
@pytest.mark.parametrize(("run", "api"), FRAMEWORKS)
async def test_a_tool_loop_with_a_model_that_reasons(start_proxy, provider, run, api, model, stream):
    proxy = await start_proxy({"converse": {"id": "us.anthropic.claude-haiku-4-5-20251001-v1:0"}})
    queue_loop(provider, model, stream, replace(CALLING, thought="I should look.", signature=SIGNATURE))
    assert await run(api, proxy.url, proxy.key, model, stream) == ANSWERING.text
    await check_loop(proxy, provider, model)
    # Chat has no standard place for a signature. Pydantic AI replays OpenAI's only for names that it knows.
    if "chat" not in (api, model) and (run, api) != (run_pydantic_ai, "responses"):
        assert provider.last.raw.count(SIGNATURE.encode()) == 1


async def test_strict_tools_on_nova_lite_are_refused_with_the_setting_that_allows_them(proxy, provider):
    with pytest.raises(pydantic_ai.ModelHTTPError, match=r"models\.converse\.check_arguments"):
        await run_pydantic_ai("chat", proxy.url, proxy.key, "converse", stream=False)
    assert provider.requests == []
