"""Each section takes a `Rig`, measures, and yields Markdown tables."""

from tests.bench.sections import cost, delay, footprint, memory, replicas

SECTIONS = {
    "headline": cost.headline,
    "routes": cost.routes,
    "ledgers": cost.ledgers,
    "sizes": cost.sizes,
    "untuned": cost.untuned,
    "latency": delay.latency,
    "stalls": delay.stalls,
    "footprint": footprint.footprint,
    "streams": memory.open_streams,
    "endurance": memory.endurance,
    "replicas": replicas.replicas,
}
WITH_PEERS = {"headline", "latency", "footprint"}
