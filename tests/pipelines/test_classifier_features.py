import apache_beam as beam
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from tfx_bridge.pipelines.classifier.features import preprocessing_fn


def test_huge_sparse_and_never_filled_columns_give_finite_numbers(tmp_path):
    spec = {name: tf.io.VarLenFeature(tf.float32) for name in ("huge", "never", "sparse")}
    metadata = tft.DatasetMetadata.from_feature_spec(
        {**spec, "label": tf.io.VarLenFeature(tf.string)}
    )
    train = [
        {"label": ["a"], "huge": [huge], "never": [], "sparse": sparse}
        for huge, sparse in [(1e30, []), (3e30, []), (1e30, [10.0]), (3e30, [20.0])]
    ]
    with (
        beam.Pipeline("FnApiRunner") as pipeline,
        tft_beam.Context(temp_dir=str(tmp_path / "temporary"), desired_batch_size=1),
    ):
        graph = (pipeline | beam.Create(train), metadata) | tft_beam.AnalyzeDataset(
            preprocessing_fn
        )
        _ = graph | tft_beam.WriteTransformFn(str(tmp_path))

    request = {"huge": [[3e30], [1e38]], "never": [[7.5], []], "sparse": [[], [25.0]]}
    transform = tft.TFTransformOutput(str(tmp_path)).transform_features_layer()
    features = transform({k: tf.ragged.constant(v).to_sparse() for k, v in request.items()})

    # The three scaled values, then whether each is missing.
    expected = [[1, 0, 0, 0, 1, 1], [10, 0, 2, 0, 1, 0]]
    np.testing.assert_allclose(features["numbers"], expected, atol=1e-5)
