"""Where things are in TFX's artifacts, and in a bundle."""

import contextlib
import re
from collections.abc import Iterator

from tfx_bridge.errors import BridgeError
from tfx_bridge.storage.files import exists, is_folder, names_in, read, remove
from tfx_bridge.storage.formats import DETAILS, RESULTS, RESULTS_AS_METRICS, WORST_EXAMPLES, Format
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
# In an evaluation: where results wait until the run has passed its last checks.
UNAUDITED = "tfx_bridge_unaudited"
SERVING = "Format-Serving"
# In a SavedModel: what TensorFlow leaves to other libraries.
EXTRA_ASSETS = "assets.extra"
# On Kubeflow: the folder between a task's and its outputs.
TASK_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TFMA_RESULT = re.compile(r"(metrics|plots|attributions|validations)(-\d+-of-\d+)?\.tfrecord")


def split_folder(uri: str, split: str) -> str:
    return join(uri, SPLIT_PREFIX + split)


def splits_in(uri: str) -> tuple[str, ...]:
    """Returns the splits whose folders are there, for an artifact that does not list its own."""
    names = (name for name in names_in(uri) if name.startswith(SPLIT_PREFIX))
    return tuple(name.removeprefix(SPLIT_PREFIX) for name in names)


def statistics_path(uri: str, split: str) -> str:
    return join(split_folder(uri, split), STATISTICS_FILE)


def schema_file(path: str) -> str:
    """Returns the text file of a schema, given it or its Schema artifact."""
    found = join(path, "schema.pbtxt") if is_folder(path) else path
    if not exists(found):
        raise BridgeError(f"There is no schema at {found}. Give its file or its artifact's folder.")
    return found


def saved_model_in(path: str) -> str:
    """Returns the SavedModel, given it or its Model artifact."""
    return join(path, SERVING) if exists(join(path, SERVING)) else path


def model_artifact_of(path: str) -> str:
    """Returns the Model artifact, given it or its SavedModel."""
    return parent(path) if name_of(path) == SERVING else path


def results_in(uri: str) -> list[Format]:
    """Returns the files of results that tfx-bridge wrote into a folder, the current name first."""
    found = (each for each in (RESULTS, RESULTS_AS_METRICS) if each.is_in(uri))
    return [each for each in found if b'"source_digest"' in read(each.path(uri))]


def clear_evaluation(uri: str) -> None:
    """Removes a run's results from a folder, and leaves other files alone."""
    names = list(filter(_TFMA_RESULT.fullmatch, names_in(uri)))
    # Files of these names may be the user's own, if no evaluation was ever written here.
    if names or results_in(uri) or exists(join(uri, UNAUDITED)):
        names += [each.name for each in results_in(uri)]
        names = [RESULTS.name, REPORT, DETAILS.name, WORST_EXAMPLES.name, *names]
    for name in (*names, UNAUDITED):
        remove(join(uri, name))


@contextlib.contextmanager
def new_evaluation(uri: str) -> Iterator[None]:
    """Clears the folder before a run and after one that fails, so that no stale verdict stays."""
    clear_evaluation(uri)
    try:
        yield
    except BaseException:
        clear_evaluation(uri)
        raise
