import shutil

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from tests.report import stock
from tests.report.browser import Browser
from tfx_bridge import LabelTransform
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.evaluation.standalone import evaluate_saved_model


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.skip("The browser tests need chromium on PATH (on Debian: apt-get install chromium)")
    started = Browser(executable, tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture(scope="package")
def stock_run(tmp_path_factory):
    """Stock TFMA with a baseline, intervals, cross slices, plots and matrices."""
    random = np.random.default_rng(0)
    label = random.integers(0, 2, 80)
    new, old = (
        np.clip(0.5 + gap * (label - 0.5) + random.normal(0, 0.2, 80), 0.01, 0.99)
        for gap in (0.5, 0.2)
    )
    region = ["rare", *random.choice(["N", "S"], 79).tolist()]
    columns = {"label": label.tolist(), "new": new.tolist(), "old": old.tolist(), "region": region}
    config = """
        model_specs { name: "new" label_key: "label" prediction_key: "new" }
        model_specs { name: "old" label_key: "label" prediction_key: "old" is_baseline: true }
        slicing_specs {}
        slicing_specs { feature_keys: "region" }
        cross_slicing_specs {
          baseline_spec {} slicing_specs { feature_values { key: "region" value: "N" } }
        }
        metrics_specs {
          metrics { class_name: "ExampleCount" }
          metrics {
            class_name: "BinaryAccuracy"
            threshold { change_threshold { direction: HIGHER_IS_BETTER absolute { value: -1 } } }
            cross_slice_thresholds {
              cross_slicing_specs {
                baseline_spec {} slicing_specs { feature_values { key: "region" value: "N" } }
              }
              threshold { value_threshold { upper_bound { value: 0.5 } } }
            }
          }
          metrics { class_name: "CalibrationPlot" config: '"num_buckets": 100' }
          metrics { class_name: "ConfusionMatrixAtThresholds" config: '"thresholds": [0.5]' }
        }
        options { compute_confidence_intervals { value: true } }
    """
    return stock.evaluate(tmp_path_factory.mktemp("stock"), config, columns), columns


@pytest.fixture(scope="package")
def own_run(tmp_path_factory):
    """Our evaluation of padded sequences: 3 tokens count, 4 are masked and 1 is skipped."""
    folder = tmp_path_factory.mktemp("own")
    rows = [("N", [1, 2, 0, 0], [1, 1, 0, 0], [2, 1, 0, 0]), ("S", [3, 9, 0, 0], [3] * 4, [3] * 4)]
    with tf.io.TFRecordWriter(str(folder / "rows.tfrecord")) as file:
        for region, *ids in rows:
            example = tf.train.Example()
            example.features.feature["region"].bytes_list.value.append(region.encode())
            for name, values in zip(("label", "new", "old"), ids, strict=True):
                example.features.feature[name].int64_list.value.extend(values)
            file.write(example.SerializeToString())
    for name in ("new", "old"):

        def predict(examples, name=name):
            ids = tf.io.parse_example(examples, {name: tf.io.FixedLenFeature([4], tf.int64)})[name]
            return {"scores": tf.one_hot(ids, 4, 0.85, 0.05)}

        signature = [tf.TensorSpec([None], tf.string, name="examples")]
        function = tf.function(predict, input_signature=signature, autograph=False)
        tf.saved_model.save(tf.Module(), str(folder / name), function)
    config = """
        model_specs {}
        slicing_specs {}
        slicing_specs { feature_keys: "region" }
        metrics_specs {
          metrics { class_name: "ExampleCount" }
          metrics {
            class_name: "CategoricalAccuracy"
            threshold { value_threshold { lower_bound { value: 0.6 } } }
          }
          metrics {
            class_name: "MacroF1"
            threshold { change_threshold { direction: HIGHER_IS_BETTER absolute { value: 0 } } }
          }
          metrics { class_name: "Perplexity" }
          metrics { class_name: "PerClassReport" config: '"name": "by_word"' }
          metrics { class_name: "TopConfusions" }
          thresholds { key: "perplexity" value { value_threshold { upper_bound { value: 9 } } } }
        }
    """
    evaluate_saved_model(
        str(folder / "new"),
        str(folder / "rows.tfrecord"),
        LabelTransform(key="label", depth=4, ignore_id=0, on_unknown="skip"),
        str(folder / "evaluation"),
        eval_config=text_format.Parse(config, config_pb2.EvalConfig()),
        baseline_model=str(folder / "old"),
    )
    return folder / "evaluation"
