"""Where things are in TFX's artifacts, and in a bundle."""

from tfx_bridge.storage.files import exists, names_in
from tfx_bridge.storage.paths import join, name_of, parent

SPLIT_PREFIX = "Split-"
STATISTICS_FILE = "FeatureStats.pb"
GRAPH_FOLDER = "transform_fn"
GRAPH_MODEL = "transform_fn/saved_model.pb"
GRAPH_SCHEMA = "transformed_metadata/schema.pbtxt"
EVAL_CONFIG = "eval_config.json"
REPORT = "report.html"
# Alone in its folder, as in a Schema artifact, so that stock code can read it.
BUNDLE_SCHEMA = "schema/schema.pbtxt"
BUNDLE_STATISTICS = "statistics"
_SERVING = "Format-Serving"


def split_folder(uri: str, split: str) -> str:
    return join(uri, SPLIT_PREFIX + split)


def splits_in(uri: str) -> tuple[str, ...]:
    """Returns the splits whose folders are there, for an artifact that does not list its own."""
    names = (name for name in names_in(uri) if name.startswith(SPLIT_PREFIX))
    return tuple(name.removeprefix(SPLIT_PREFIX) for name in names)


def statistics_path(uri: str, split: str) -> str:
    return join(split_folder(uri, split), STATISTICS_FILE)


def saved_model_in(path: str) -> str:
    """Returns the SavedModel, given it or its Model artifact."""
    return join(path, _SERVING) if exists(join(path, _SERVING)) else path


def model_artifact_of(path: str) -> str:
    """Returns the Model artifact, given it or its SavedModel."""
    return parent(path) if name_of(path) == _SERVING else path
