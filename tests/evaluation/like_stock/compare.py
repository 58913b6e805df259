"""Runs our executor and stock's on the same inputs, and compares all that they write.

Left out are the listed differences that any input may meet: the reasons that we give, the slices
of rows that lack a feature, and a curve such as AUC where there is only one class.
"""

import base64
import json
import math
import re
from pathlib import Path

import tensorflow_model_analysis as tfma
from google.protobuf import json_format

from tests.evaluation.support import evaluate
from tfx_bridge.compat.evaluator import StockEvaluatorExecutor
from tfx_bridge.compat.slices import MISSING

_MISSING = base64.b64encode(MISSING.encode()).decode()


def assert_like_stock(folder, eval_config, engine="bridge", properties=None, **inputs):
    """Returns our result. By default it must not come from the stock executor."""
    stock = evaluate(
        folder, eval_config, executor=StockEvaluatorExecutor, properties=properties, **inputs
    )
    ours = evaluate(
        folder, eval_config, properties={"engine": engine, **(properties or {})}, **inputs
    )
    assert_same_output(ours.uri, stock.uri)
    assert ours.blessed == stock.blessed
    recorded = dict(ours.blessing.mlmd_artifact.custom_properties)
    assert bool(recorded.pop("reason", None)) == (ours.blessed is not None)
    assert recorded == dict(stock.blessing.mlmd_artifact.custom_properties)
    return ours


def assert_same_output(ours, stock, only=""):
    found, expected = (
        {k: v for k, v in written(uri).items() if only in k and _MISSING not in k}
        for uri in (ours, stock)
    )
    assert not sorted(found.keys() ^ expected.keys())[:10]
    wrong = {
        name: (found[name], value)
        for name, value in expected.items()
        if not _agree(found[name], value)
        if not (found[name] == "NaN" and re.search("'name': '(curve_|auc)", name))
    }
    assert not dict(list(wrong.items())[:10])


def _agree(found, expected):
    if isinstance(found, float) and isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=1e-4, abs_tol=1e-5)
    return found == expected


def written(uri):
    """Returns every number and text in TFMA's files, by its path. Intervals are random."""
    fields = {"config": json.loads(Path(uri, "eval_config.json").read_text())}
    loaders = (tfma.load_metrics, tfma.load_plots, tfma.load_attributions)
    for message in (each for load in loaders for each in load(uri)):
        content = json_format.MessageToDict(message)
        where = (
            f"{type(message).__name__} {content.pop('sliceKey', content.pop('crossSliceKey', ''))}"
        )
        fields[where] = str(content.pop("metrics", ""))
        for pair in (pair for pairs in content.values() for pair in pairs):
            if pair["key"].get("name") != "__ERROR__":
                _flatten(f"{where} {pair['key']}", pair.get("value"), fields)
    result = json_format.MessageToDict(tfma.load_validation_result(uri))
    for failed in result.pop("metricValidationsPerSlice", ()):
        for failure in failed.pop("failures"):
            value = failure.pop("metricValue", None)
            failure.pop("message" if value == {"doubleValue": "NaN"} else "", None)
            _flatten(f"{failed} {failure}", value, fields)
    details = result.pop("validationDetails", {}).get("slicingDetails", ())
    fields["details"] = str(sorted(map(str, details)))
    fields["validation"] = json.dumps(result, sort_keys=True)
    return fields


def _flatten(path, value, fields):
    if isinstance(value, dict):
        # A proto leaves out its zeros, and a sum may be 0 or a rounding error.
        zeros = dict.fromkeys(_NUMBERS, 0.0) if "threshold" in value or path.endswith("]") else {}
        for name, each in (zeros | value).items():
            _flatten(f"{path}.{name}", each, fields)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            _flatten(f"{path}[{index}]", each, fields)
    else:
        fields[path] = value


_NUMBERS = ("truePositives", "trueNegatives", "falsePositives", "falseNegatives")
