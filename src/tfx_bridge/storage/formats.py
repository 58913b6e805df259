"""Every JSON format that this package stores, with its version. docs/formats.md describes them."""

import dataclasses
import json
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import files
from tfx_bridge.storage.paths import join

Json = dict[str, Any]
_Message = TypeVar("_Message", bound=Message)
_LONGEST_INDENTED = 200_000


@dataclasses.dataclass(frozen=True)
class Format:
    """A JSON object that is refused if it is newer than `version`, or lacks a `required` field."""

    name: str
    required: tuple[str, ...] = ()
    version: int = 1
    version_field: str = "version"
    if_damaged: str = "Run the component that wrote it again, with the cache off."
    if_newer: str = "Upgrade tfx-bridge."

    def path(self, folder: str) -> str:
        return join(folder, self.name)

    def is_in(self, folder: str) -> bool:
        return files.exists(self.path(folder))

    def read(self, folder: str) -> Json:
        return self.parse(files.read(self.path(folder)), self.path(folder))

    def read_message(self, folder: str, message: _Message) -> _Message:
        try:
            return json_format.ParseDict(self.read(folder), message, ignore_unknown_fields=True)
        except json_format.ParseError as error:
            raise self.damaged(self.path(folder)) from error

    def parse(self, content: str | bytes, source: str) -> Json:
        try:
            fields = json.loads(content)
            version = int(fields[self.version_field])
        except (ValueError, KeyError, TypeError) as error:
            raise self.damaged(source) from error
        if version > self.version:
            raise BridgeError(
                f"{source} has format version {version}, and this tfx-bridge reads up to version "
                f"{self.version}. {self.if_newer}"
            )
        if not all(field in fields for field in self.required):
            raise self.damaged(source)
        return dict(fields)

    def stamped(self, fields: Json) -> Json:
        return {self.version_field: self.version, **fields}

    def write(self, folder: str, content: Json | Message) -> None:
        if isinstance(content, Message):
            content = json_format.MessageToDict(content, preserving_proto_field_name=True)
        text = json.dumps(self.stamped(content), allow_nan=False, separators=(",", ":"))
        if len(text) < _LONGEST_INDENTED:
            text = json.dumps(self.stamped(content), indent=2)
        files.write(self.path(folder), f"{text}\n".encode())

    def damaged(self, source: str) -> BridgeError:
        return BridgeError(
            f"{source} is damaged, or was not written by tfx-bridge. {self.if_damaged}"
        )


# In a `ValidationResult`, this and a feature's name make the key of a failure of `max_drift`.
DRIFT_KEY_PREFIX = "max_drift:"
_DELETE_IT = "Delete it, and TFMA's own files are read in its place."

BUNDLE = Format("bundle.json", version=2, version_field="format_version")
# In a Model artifact, beside the SavedModel, so that the stock Pusher leaves them behind.
MODEL_RECORD = Format("tfx_bridge/record.json", version=2, version_field="format_version")
MODEL_PROPERTIES = Format(
    "tfx_bridge/properties.json", ("properties",), version_field="format_version"
)
MODEL_STATISTICS = Format(
    "tfx_bridge/statistics.json", ("features",), if_damaged="Delete it, and drift is not measured."
)
# In the file that marks a blessing, so that the folder lists what the stock Evaluator's does.
BLESSED_HISTORY = Format("BLESSED", ("runs",), if_damaged="Empty it, and a new history starts.")
PUSHED_HISTORY = Format(
    "tfx_bridge/history.json", ("runs",), if_damaged="Delete it, and a new history starts."
)
GROUPING = Format("grouping.json", ("keys", "source_uris"))
SAVED_DATA = Format("manifest.json", if_damaged="Delete the folder and save again.")
DETAILS = Format("details.json", ("rows", "notes", "labels"), if_damaged=_DELETE_IT)
RESULTS = Format(
    "results.json",
    ("source_digest", "models", "verdict", "slices", "labels", "notes", "other_outputs"),
    if_damaged=_DELETE_IT,
)
# Its first name, which TFMA's loaders take for one of their own files.
RESULTS_AS_METRICS = dataclasses.replace(RESULTS, name="metrics.json")
WORST_EXAMPLES = Format(
    "worst_examples.json", ("outputs",), if_damaged="Delete it, and the rest opens without it."
)
KFP_TASK = Format("task_spec", if_damaged="Compile it again.", if_newer="Rebuild the image.")
