"""Where stock is right, every metric, plot and verdict is stock's. DRAWS=200 tries more."""

import os

import numpy as np
import pytest
import tensorflow_model_analysis as tfma

from tests.evaluation.like_stock import drawing
from tests.evaluation.like_stock.compare import assert_like_stock, assert_same_output
from tests.evaluation.support import echo_model, evaluate, rows_of, write_examples
from tfx_bridge import LabelTransform
from tfx_bridge.compat.evaluator import StockEvaluatorExecutor

NAMES = [*drawing.TFMAS, *drawing.KERAS]
DRAWS = int(os.environ.get("DRAWS", len(drawing.TASKS)))


@pytest.fixture(autouse=True)
def sortable_keys(monkeypatch):
    """Stock's writer sometimes fails to sort weighted keys among unweighted ones."""
    monkeypatch.setattr(tfma.metrics.MetricKey, "__lt__", lambda a, b: repr(a) < repr(b))


def names_for(seed):
    """Three tasks of a turn share out the whole list, and so do three turns of a task."""
    turn, task = divmod(seed, len(drawing.TASKS))
    names = np.random.default_rng(turn // 3).permutation(NAMES)[(turn + task) % 3 :: 3].tolist()
    if drawing.TASKS[task] == "sequence":
        return [*names, *(name for name in NAMES if "Sparse" in name)]
    return [*drawing.BY_QUERY, *names[:8]] if drawing.TASKS[task] == "ranking" else names


@pytest.mark.portable
@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_drawn_config(tmp_path, seed):
    random, task = np.random.default_rng(seed), drawing.TASKS[seed % len(drawing.TASKS)]
    columns, has_baseline = drawing.columns_of(random, task), random.random() < 0.6
    names = list(dict.fromkeys(names_for(seed)))
    config = drawing.config_of(random, task, columns, has_baseline, names)
    assert len(config.metrics_specs) >= 3
    shape = columns["new"].shape[1:]
    inputs = {
        "examples": write_examples(tmp_path / "rows", rows_of(**columns)),
        "model": echo_model(tmp_path / "new", new=shape),
    }
    if has_baseline:
        inputs["baseline_model"] = echo_model(tmp_path / "old", old=shape)
    properties = {"max_batch_bytes": drawing.pick(random, [None, 30_000])}
    try:
        assert_like_stock(tmp_path, config, properties=properties, **inputs)
    except (TypeError, ZeroDivisionError) as error:
        # Only stock has this stage. About one draw in twenty is a config that it cannot evaluate.
        if "ExtractEvaluateAndWriteResults" not in str(error):
            raise
        pytest.skip("Stock fails on this config.")


@pytest.mark.parametrize("seed", range(max(1, DRAWS // 12)))
def test_a_label_transform_on_padded_rows_gives_what_stock_gives_on_their_tokens(tmp_path, seed):
    random = np.random.default_rng(seed)
    tokens = drawing.columns_of(random, "one_hot")
    # The counts are of rows here, and the others are a label transform's own or take logits.
    others = ("Count", "Sparse", "Categorical", "CrossEntropy", "Crossentropy", "IoU", "Hinge")
    names = [name for name in random.permutation(NAMES) if not any(o in name for o in others)]
    config = drawing.config_of(random, "one_hot", tokens, False, names[:30])
    config.ClearField("options")
    del config.slicing_specs[1:]
    for spec in config.metrics_specs:
        spec.metrics[0].ClearField("threshold")
        spec.metrics[0].ClearField("per_slice_thresholds")
    examples = write_examples(tmp_path / "tokens", rows_of(**tokens))
    model = echo_model(tmp_path / "model", new=[drawing.CLASSES])
    stock = evaluate(
        tmp_path, config, executor=StockEvaluatorExecutor, examples=examples, model=model
    )

    def padded(name, filler):
        rows = np.reshape(tokens[name], (drawing.ROWS // 4, 4, -1))
        return np.concatenate([rows, np.full_like(rows[:, :2], filler)], axis=1)

    tokens["y"] = tokens["y"].argmax(axis=1)
    rows = rows_of(y=padded("y", -1), new=padded("new", 0.25), weight=padded("weight", 1))
    ours = evaluate(
        tmp_path,
        config,
        LabelTransform("y", ignore_id=-1),
        examples=write_examples(tmp_path / "rows", rows),
        model=echo_model(tmp_path / "sequences", new=[6, drawing.CLASSES]),
    )
    assert_same_output(ours.uri, stock.uri, only="ForSlice")
