"""What our Evaluator needs from TFX beyond `tfx.v1`."""

from typing import Any

from tfx.components.evaluator import constants as blessing_names
from tfx.components.evaluator.executor import Executor as StockEvaluatorExecutor
from tfx.components.util import udf_utils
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
