"""What the Evaluator relies on in TFMA."""

import pkgutil

import tensorflow_model_analysis as tfma
import tf_keras
from tensorflow_model_analysis.metrics import metric_types

from tfx_bridge.compat import analysis
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.evaluation.binding import fairness, library_classes
from tfx_bridge.evaluation.plan import unsupported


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


def test_every_class_that_is_listed_by_what_it_reads_exists():
    libraries = [
        *vars(tfma.metrics).values(),
        *vars(tf_keras.metrics).values(),
        fairness.FairnessRate,
    ]
    libraries += [*vars(tf_keras.losses).values(), *metric_types.registered_metrics().values()]
    known = {base.__name__ for each in libraries if isinstance(each, type) for base in each.__mro__}
    listed = library_classes.TAKE_IDS | library_classes.READ_THE_ORDER | {library_classes.IOU}
    assert (
        listed | library_classes.READ_A_DISTRIBUTION | library_classes.READ_PROBABILITIES <= known
    )


def test_every_module_of_metrics_that_is_left_to_stock_exists():
    modules = {each.name for each in pkgutil.iter_modules(tfma.metrics.__path__)}
    assert unsupported.OTHER_INPUTS.keys() <= modules


def test_keras_metrics_have_the_class_and_the_name_that_tfma_gives_them():
    built = analysis.metric_instance(config_pb2.MetricConfig(class_name="R2Score"))
    assert type(built) is analysis.stock_metric_class("R2Score")
    assert built.name == analysis.default_metric_name("R2Score") == "r2_score"
