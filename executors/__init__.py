"""Executors: each unpacks artifacts, calls the library and publishes the result."""

from tfx_bridge._lazy import require_tfx

require_tfx(__name__)
