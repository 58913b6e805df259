import pytest


def new_context(folder):
    pytest.importorskip("nbformat", reason="TFX 1.21's InteractiveContext needs nbformat")
    from tfx.orchestration.experimental.interactive.interactive_context import InteractiveContext

    return InteractiveContext(pipeline_root=str(folder))
