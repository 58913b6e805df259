"""A program that follows a release's docs keeps working."""

import importlib
import inspect
import re

import pytest

from tests.docs_code import ROOT

LINES = (ROOT / "tests/fixtures/released-names.txt").read_text().splitlines()[1:]
# Compiled demo pipelines and saved Keras models name these.
STORED_NAMES = [
    "tfx_bridge.kubeflow.task:run_task(task_spec, arguments)",
    "tfx_bridge.labels.keras_loss:LabelLoss",
    "tfx_bridge.labels.keras_metrics:LabelMetric",
    "tfx_bridge.pipelines.classifier.features:preprocessing_fn(inputs)",
    "tfx_bridge.pipelines.classifier.model:run_fn(fn_args)",
    "tfx_bridge.pipelines.classifier.model:tuner_fn(fn_args)",
    "tfx_bridge.pipelines.language_model.features:preprocessing_fn(inputs)",
    "tfx_bridge.pipelines.language_model.model:run_fn(fn_args)",
]


@pytest.mark.portable
@pytest.mark.parametrize("line", LINES + STORED_NAMES)
def test_the_name_is_there_and_takes_the_released_calls(line):
    module, names, released = re.fullmatch(r"([\w.]+):?([\w.]*)(?:\((.*)\))?", line).groups()
    owner = found = importlib.import_module(module)
    for name in filter(None, names.split(".")):
        if hasattr(found, "__path__") and not hasattr(found, name):
            importlib.import_module(f"{module}.{name}")
        owner, found = found, getattr(found, name)
    if released is None:
        return
    parameters = list(inspect.signature(found).parameters.values())
    if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, name)):
        del parameters[0]  # self
    by_name = {each.name: each for each in parameters}
    for position, text in enumerate(filter(None, released.split(", "))):
        if text == "...":
            assert parameters[position].kind is inspect.Parameter.VAR_POSITIONAL
            continue
        parameter = by_name.pop(text.strip("*="))
        assert text.startswith("*") or parameters[position] is parameter
        assert text.startswith("*") or parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        assert not text.endswith("=") or parameter.default is not parameter.empty
    for added in by_name.values():
        is_variable = added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD)
        assert is_variable or added.default is not added.empty
