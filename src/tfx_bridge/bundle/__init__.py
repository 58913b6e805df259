"""The bundle: what one Transform run produced, checked, counted and ready to train on."""

from tfx_bridge.bundle.bundle import Bundle, Check
from tfx_bridge.bundle.model_record import ModelRecord, load_model_record

__all__ = ["Bundle", "Check", "ModelRecord", "load_model_record"]
