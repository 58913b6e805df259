"""What our Evaluator needs from TFX beyond `tfx.v1`."""

from collections.abc import Sequence
from typing import Any

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems
from tfx.components.evaluator import constants as blessing_names
from tfx.components.evaluator.executor import Executor as StockEvaluatorExecutor
from tfx.components.util import udf_utils
from tfx.types import artifact_utils
from tfx.utils import io_utils, path_utils

installed_packages = udf_utils.TempPipInstallContext


def user_packages(exec_properties: dict[str, Any]) -> list[str]:
    """Returns local copies of the wheels that TFX made from a `module_file`."""
    _, wheels = udf_utils.decode_user_module_key(exec_properties.get("module_path"))
    return [io_utils.ensure_local(wheel) for wheel in wheels]


def serving_path(model: Any) -> str:
    return path_utils.serving_model_path(model.uri, path_utils.is_old_model_artifact(model))


def read_schema(schema: Any) -> Any:
    return io_utils.SchemaReader().read(io_utils.get_only_uri_in_dir(schema.uri))


def files_of_split(examples: Sequence[Any], split: str) -> list[str]:
    """Returns the files that the stock executor reads, in its order, and repeated ones too."""
    patterns = list(map(io_utils.all_files_pattern, artifact_utils.get_split_uris(examples, split)))
    matches = [[each.path for each in one.metadata_list] for one in FileSystems.match(patterns)]
    if not all(matches):
        raise FileNotFoundError(f"There is no file at {patterns[matches.index([])]}.")
    return [path for paths in matches for path in paths]


def open_with_beam(path: str) -> Any:
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
