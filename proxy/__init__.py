"""The sidecar: an edge, a chain of ASGI stages, and the dialects that callers and providers speak."""
