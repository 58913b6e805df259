"""Both numbers in each row of the docs' table of differences are the true ones."""

import math

import numpy as np
import pytest

from tests.docs_code import ROOT
from tests.evaluation import support
from tfx_bridge.compat.evaluator import StockEvaluatorExecutor
from tfx_bridge.errors import BridgeError

PAGE = (ROOT / "docs/moving-from-stock.md").read_text(encoding="utf-8")
TABLE = PAGE.partition("### Values")[2].partition("###")[0]
ROWS = [
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in TABLE.splitlines()
    if line.startswith("|") and "`" in line
]


@pytest.mark.parametrize("row", ROWS, ids=[row[0] for row in ROWS])
def test_a_difference_from_stock(tmp_path, row):
    _, call, labels, predictions, stock, ours = row
    name, _, arguments = call.partition("(")
    labels, scores = (eval(each, {"nan": math.nan}) for each in (labels, predictions))
    config = support.config(support.metric(name, **eval(f"dict({arguments or ')'}")), label_key="y")
    config.metrics_specs[0].query_key = "query" if name == "NDCG" else ""
    rows = support.rows_of(y=labels, scores=scores, query=[0] * len(labels))
    inputs = {
        "examples": support.write_examples(tmp_path / "rows", rows),
        "model": support.echo_model(tmp_path / "model", scores=np.shape(scores)[1:] or [1]),
    }

    def value(**how):
        (found,) = support.evaluate(tmp_path, config, **how, **inputs).slices()[()].values()
        return pytest.approx(found, rel=0.005, abs=0.005, nan_ok=True)

    assert value(executor=StockEvaluatorExecutor) == float(stock)
    if ours == "refused":
        with pytest.raises(BridgeError):
            value()
    else:
        assert value() == float(ours)
