import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from proxy.errors import ConfigError
from proxy.gateway import load_setup
from tests.observe.kit import CHAT, chat, completion, stream
from tests.support.provider import Reply, scripted_provider
from tests.support.proxy import running_proxy, standard_config, write_config

TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
MARKER = "a-private-marker"


@pytest.fixture
async def collector(monkeypatch):
    async with scripted_provider() as collector:
        collector.fallback = lambda request: Reply([], "application/x-protobuf")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.url}/v1/traces")
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=search")
        yield collector


def received(collector):
    batches = [ExportTraceServiceRequest.FromString(request.raw) for request in collector.requests]
    resources = [resource for batch in batches for resource in batch.resource_spans]
    return resources, [span for each in resources for scope in each.scope_spans for span in scope.spans]


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


async def test_a_call_is_a_genai_span_in_the_callers_trace(collector, provider, tmp_path):
    provider.answer(completion(100, 7, cached=40, content=MARKER), stream())
    async with running_proxy(tmp_path, standard_config(provider.url, traces="true")) as proxy:
        headers = {"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-01", "tracestate": f"a={MARKER}"}
        answer = await proxy.post(CHAT, chat(content=MARKER, max_tokens=50), headers)
        await proxy.post(CHAT, chat(stream=True), {"traceparent": MARKER})
        await proxy.post(CHAT, chat(MARKER))
        await proxy.post(CHAT, chat("mock"), {"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-00"})  # not sampled
    resources, (plain, streamed, refused) = received(collector)
    assert (
        attributes(resources[0].resource).items() >= {"service.name": "tokentill", "team": "search"}.items()
    )
    assert (plain.trace_id.hex(), plain.parent_span_id.hex()) == (TRACE_ID, PARENT_ID)
    assert (plain.name, plain.kind) == ("chat chat", Span.SPAN_KIND_CLIENT)
    assert plain.start_time_unix_nano < plain.end_time_unix_nano
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "chat",
        "gen_ai.request.max_tokens": 50,
        "gen_ai.response.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 40,
        "gen_ai.usage.output_tokens": 7,
        "server.address": "127.0.0.1",
        "tokentill.cost": answer.headers["x-tokentill-cost"],
    }
    assert attributes(plain).items() >= expected.items()
    assert not streamed.parent_span_id and attributes(streamed)["gen_ai.response.time_to_first_chunk"] > 0
    assert (refused.status.code, attributes(refused)["error.type"]) == (
        Status.STATUS_CODE_ERROR,
        "model_not_found",
    )
    assert not any(MARKER.encode() in request.raw for request in collector.requests)


async def test_traces_follow_a_reload(collector, provider, tmp_path):
    async with running_proxy(tmp_path, standard_config(provider.url)) as proxy:
        for traces in ("true", "false"):
            proxy.app.reconfigure(
                load_setup(write_config(tmp_path, standard_config(provider.url, traces=traces)))
            )
            await proxy.post(CHAT, chat("mock"))
    assert [span.name for span in received(collector)[1]] == ["chat mock"]


def test_a_missing_extra_is_a_config_error(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http", None)
    with pytest.raises(ConfigError, match=r"^traces: .*tokentill\[otel\]"):
        load_setup(write_config(tmp_path, standard_config("http://127.0.0.1:1", traces="true")))


def test_the_server_starts_without_importing_either_library():
    script = "import sys, proxy.server; print({'opentelemetry', 'prometheus_client'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
