"""TFX artifact types. TFX imports each by its type name, so `tfx_bridge` exports them."""

from tfx_bridge.compat.imports import require_extra

require_extra("tfx", "An artifact type")
