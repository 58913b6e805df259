"""Executors: each unpacks artifacts, calls the library and publishes the result."""

from tfx_bridge.compat.imports import require_extra

require_extra("tfx", __name__)
