"""Metrics, the request log and traces. They hold counts, ids and amounts, and never content."""
