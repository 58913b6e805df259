"""Stops a pipeline before its first node if a component of ours could not reach its files."""

from typing import Any

from tfx import v1 as tfx

from tfx_bridge import storage
from tfx_bridge.deploy.refusals import named_folders


class ChecksStores:
    """List this first among a component's bases."""

    def _resolve_pip_dependencies(self: Any, pipeline_root: Any) -> None:
        """TFX's runners call this before they run anything. No other hook sees the root."""
        if isinstance(pipeline_root, str):
            on_beam = isinstance(self, tfx.types.BaseBeamComponent)
            storage.require_reachable(pipeline_root, by_beam=on_beam)
        for folder in named_folders(self):
            storage.require_reachable(folder)
        super()._resolve_pip_dependencies(pipeline_root)  # type: ignore[misc]
