"""What the Evaluator relies on in TFMA."""

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis
from tfx_bridge.compat.analysis import config_pb2


def test_slice_keys_are_sorted_pairs_with_text_decoded_and_one_key_for_each_value():
    spec = tfma.slicer.SingleSliceSpec(columns=["tag"], features=[("size", "2")])
    features = {"tag": np.array([b"a", b"b", b"a"], object), "size": np.array([2], object)}
    keys = analysis.slice_keys(features, [spec])
    assert keys == [(("size", 2), ("tag", "a")), (("size", 2), ("tag", "b"))]
    assert analysis.slice_key_array(keys).shape == (2,)


def test_a_metric_is_built_from_its_class_name_and_named_in_snake_case():
    config = config_pb2.MetricConfig(class_name="RootMeanSquaredError")
    assert analysis.metric_instance(config).name == "root_mean_squared_error"


def test_computations_are_told_apart_by_their_keys_and_not_their_arguments():
    def computation(k):
        metric = {"class_name": "TopKCategoricalAccuracy", "config": f'"k": {k}'}
        spec = config_pb2.MetricsSpec(metrics=[metric])
        (only,) = analysis.metric_computations([spec], config_pb2.EvalConfig())
        return only

    assert computation(1) == computation(2)


def test_standard_preprocessors_say_which_extracts_they_keep():
    kept = tfma.metrics.FeaturePreprocessor(["x"]).include_filter
    assert set(kept) == {"features", "labels", "predictions", "example_weights"}


def test_tfma_reads_the_config_file_that_we_write(tmp_path):
    config = config_pb2.EvalConfig(slicing_specs=[{"feature_keys": ["é"]}])
    text = analysis.eval_run_json(config, {"": "model"})
    (tmp_path / f"{analysis.EVAL_CONFIG_NAME}.json").write_text(text)
    result = tfma.load_eval_result(str(tmp_path))
    assert (result.config, result.model_location) == (config, "model")
