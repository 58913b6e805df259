"""What a KFP task needs to know about its TFX node. It is stored in the compiled pipeline."""

import base64
import dataclasses
import json
import lzma
from typing import Any

from tfx_bridge.storage.formats import KFP_TASK


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    """`inputs`, `outputs` and `parameters` map TFX's names to the KFP component's arguments."""

    pipeline_name: str
    node: dict[str, Any]  # PipelineNode
    executor: dict[str, Any]  # BeamExecutableSpec or PythonClassExecutableSpec
    driver: str | None
    inputs: dict[str, list[str]]
    outputs: dict[str, str]
    parameters: dict[str, str]
    artifact_modules: list[str]
    user_module: str | None = None
    user_sources: str | None = None  # see pack_sources
    # For an Evaluator: "metrics" and "report".
    views: dict[str, str] = dataclasses.field(default_factory=dict)

    def to_json(self) -> str:
        return inert_json(KFP_TASK.stamped(dataclasses.asdict(self)))

    @classmethod
    def from_json(cls, text: str) -> "TaskSpec":
        fields = KFP_TASK.parse(text, "The compiled pipeline")
        del fields[KFP_TASK.version_field]
        return cls(**fields)


def inert_json(value: Any) -> str:
    """JSON in which nothing on the way to the task finds something to substitute.

    Kubernetes expands `$(NAME)`, Argo and KFP expand `{{...}}`, and kfp.local replaces `python3`.
    In JSON these occur only inside strings, where an escape means the same.
    """
    text = json.dumps(value, sort_keys=True)
    return (
        text.replace("$", r"\u0024").replace("{{", r"{\u007b").replace("python3", r"python\u0033")
    )


def pack_sources(sources: dict[str, bytes]) -> str:
    """Compresses files, by name, into text that depends only on their content."""
    as_text = {name: content.decode("latin-1") for name, content in sources.items()}
    return base64.b64encode(lzma.compress(json.dumps(as_text, sort_keys=True).encode())).decode()


def unpack_sources(packed: str) -> dict[str, bytes]:
    as_text = json.loads(lzma.decompress(base64.b64decode(packed)))
    return {name: content.encode("latin-1") for name, content in as_text.items()}
