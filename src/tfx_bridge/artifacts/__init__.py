"""TFX artifact types. TFX imports each by its type name, so `tfx_bridge` exports them."""
