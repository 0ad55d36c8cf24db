"""The YAML config: its schema, and how a file becomes it."""

from proxy.config.load import load_config
from proxy.config.schema import Config

__all__ = ["Config", "load_config"]
