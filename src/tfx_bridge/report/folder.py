"""The files in an evaluation's folder. Nothing here needs TensorFlow for a local path."""

import hashlib
import math
import re
from typing import Any

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import RESULTS, RESULTS_AS_METRICS, Format


class Folder:
    """Files are listed, never globbed, so that a folder may be called `run[1]`."""

    def __init__(self, where: Any) -> None:
        is_channel = hasattr(where, "type_name") and hasattr(where, "get")
        self.uri = storage.location(_artifacts_in(where) if is_channel else where)
        is_ours = storage.name_of(self.uri) in (
            RESULTS.name,
            RESULTS_AS_METRICS.name,
            layout.REPORT,
        )
        if is_ours and not storage.is_folder(self.uri):
            self.uri = storage.parent(self.uri)
        self.names = storage.names_in(self.uri)

    def path(self, name: str) -> str:
        return storage.join(self.uri, name)

    def shards(self, output: str) -> list[str]:
        """Returns the names of the files of one of TFMA's outputs, such as "plots"."""
        pattern = re.compile(rf"{output}(-\d+-of-\d+)?(\.tfrecord|\.parquet)?")
        return list(filter(pattern.fullmatch, self.names))

    @property
    def results(self) -> Format | None:
        """The file of results, under whichever name it has."""
        if RESULTS.name in self.names:
            return RESULTS
        return next(iter(layout.results_in(self.uri)), None)

    @property
    def has_tfma_output(self) -> bool:
        return bool(self.shards("(metrics|validations)")) or layout.EVAL_CONFIG in self.names

    @property
    def is_evaluation(self) -> bool:
        return self.has_tfma_output or self.results is not None

    def digest(self) -> str:
        """Tells whether TFMA has written here again since results.json was made."""
        digest = hashlib.sha256()
        for name in self.shards("(metrics|validations)"):
            digest.update(storage.read(self.path(name)))
        return digest.hexdigest()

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
