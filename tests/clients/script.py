"""The scripted provider's two turns in a parallel tool loop, and what must be true after them."""

from billing.money import parse_amount
from tests.support import wire
from tests.support.sent import check_vendor_rules, tool_history
from tests.support.wire import Said

QUESTION = "How warm is it in Oslo and in São Paulo?"
CALLING = Said(
    "Let me look.",
    [("call_a", "weather", {"city": "Oslo"}), ("call_b", "weather", {"city": "São Paulo"})],
    input=131,
    output=47,
)
ANSWERING = Said("Both are mild.", input=59, cache_read=128, output=11)
# nova-lite cannot enforce `strict: true`, which many clients send unasked.
CHECKED_NOVA = {"converse": {"check_arguments": True}}


def weather(city: str) -> str:
    """Say how warm it is in a city."""
    return f"18 degrees in {city}"


def queue_loop(provider, model, stream, calling=CALLING):
    # LangChain takes two responses with one id for one message.
    answer = wire.responses(ANSWERING, stream, "resp_2") if model == "responses" else None
    provider.answer(wire.reply(model, calling, stream), answer or wire.reply(model, ANSWERING, stream))


async def check_loop(proxy, provider, model):
    """The provider got its calls back with their results, and the wallet fell by its usage."""
    assert len(provider.requests) == 2
    for request in provider.requests:
        check_vendor_rules(model, request.body)
    calls, results = tool_history(provider.last.body)
    assert calls == CALLING.calls
    assert sorted(results) == [(call_id, weather(**arguments)) for call_id, _, arguments in CALLING.calls]
    await proxy.quiet()
    assert (await proxy.wallet()).balance == parse_amount("100") - CALLING.cost - ANSWERING.cost
