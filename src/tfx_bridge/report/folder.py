"""The files in an evaluation's folder. Nothing here needs TensorFlow for a local path."""

import hashlib
import json
import math
import re
from typing import Any

from tfx_bridge.bundle import storage
from tfx_bridge.data.places import folder_of
from tfx_bridge.errors import BridgeError

METRICS_JSON = "metrics.json"
METRICS_VERSION = 1
DETAILS_JSON = "details.json"
DETAILS_VERSION = 1
REPORT_HTML = "report.html"
EVAL_CONFIG_JSON = "eval_config.json"

_LONGEST_INDENTED_JSON = 200_000

Json = dict[str, Any]


class Folder:
    """Files are listed, never globbed, so that a folder may be called `run[1]`."""

    def __init__(self, where: Any) -> None:
        is_channel = hasattr(where, "type_name") and hasattr(where, "get")
        self.uri = storage.location(folder_of(_artifacts_in(where) if is_channel else where))
        parent, _, name = self.uri.rpartition("/")
        if name in (METRICS_JSON, REPORT_HTML) and not storage.is_folder(self.uri):
            self.uri = parent
        self.names = storage.names_in(self.uri)

    def path(self, name: str) -> str:
        return f"{self.uri}/{name}"

    def shards(self, output: str) -> list[str]:
        """Returns the names of the files of one of TFMA's outputs, such as "plots"."""
        pattern = re.compile(rf"{output}(-\d+-of-\d+)?(\.tfrecord|\.parquet)?")
        return list(filter(pattern.fullmatch, self.names))

    @property
    def has_tfma_output(self) -> bool:
        return bool(self.shards("(metrics|validations)")) or EVAL_CONFIG_JSON in self.names

    def digest(self) -> str:
        """Tells whether TFMA has written here again since metrics.json was made."""
        digest = hashlib.sha256()
        for name in self.shards("(metrics|validations)"):
            digest.update(storage.read(self.path(name)))
        return digest.hexdigest()

    def read_json(self, name: str, newest_version: int, fields: tuple[str, ...]) -> Json:
        path = self.path(name)
        damaged = BridgeError(
            f"{path} is damaged, or was not written by tfx-bridge. Delete it, and TFMA's own "
            "files are read in its place."
        )
        try:
            content = json.loads(storage.read(path))
            version = int(content["version"])
        except (ValueError, KeyError, TypeError) as error:
            raise damaged from error
        if version > newest_version:
            raise BridgeError(
                f"{path} has format version {version}, and this tfx-bridge reads up to version "
                f"{newest_version}. Upgrade tfx-bridge."
            )
        if not all(field in content for field in fields):
            raise damaged
        return dict(content)

    def write_json(self, name: str, content: Json) -> None:
        text = json.dumps(content, allow_nan=False, separators=(",", ":"))
        if len(text) < _LONGEST_INDENTED_JSON:
            text = json.dumps(content, indent=2)
        storage.write(self.path(name), f"{text}\n".encode())

    def no_evaluation(self) -> BridgeError:
        problem = "has none of TFMA's files" if storage.exists(self.uri) else "does not exist"
        return BridgeError(
            f"There is no evaluation at {self.uri}: it {problem}. Give the folder of an "
            "Evaluator's `evaluation` output, such as PIPELINE_ROOT/Evaluator/evaluation/7."
        )


def _artifacts_in(channel: Any) -> list[Any]:
    if artifacts := list(channel.get()):
        return artifacts
    raise BridgeError(
        "This channel holds no artifact. Only InteractiveContext.run fills one; after any other "
        "runner, give the evaluation's folder or its artifact from the metadata store."
    )


def strict(value: Any) -> Any:
    """Replaces NaN and the infinities, which JSON does not have, with None."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: strict(each) for key, each in value.items()}
    if isinstance(value, list):
        return [strict(each) for each in value]
    return value
