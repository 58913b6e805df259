"""The functions that the tests' pipelines name. What they see is kept in `calls`."""

import os

import tensorflow as tf
import tensorflow_transform as tft

from tests.training.calls import calls


def preprocessing_fn(inputs, custom_config):
    words = tf.strings.split(inputs["text"][:, 0])
    ids = words.with_flat_values(
        tft.compute_and_apply_vocabulary(
            words.flat_values, num_oov_buckets=1, vocab_filename="tokens"
        )
    )
    return {
        "x": tft.scale_to_z_score(inputs["x"]) + custom_config.get("shift", 0.0),
        "label": inputs["label"],
        "rare": inputs["rare"],
        "wide": inputs["wide"],
        "group": inputs["group"],
        "animal": inputs["animal"],
        "animal_id": tft.compute_and_apply_vocabulary(
            inputs["animal"], num_oov_buckets=2, vocab_filename="animals"
        ),
        "ragged": ids,
        "padded": (ids + 1).to_tensor(shape=[None, 4]),
        "zero_based": ids.to_tensor(shape=[None, 4]),
        # Stored in one way and described in another, which the Bridge must see through.
        "letters": tf.strings.bytes_split(words),
        "pairs": ids.with_flat_values(tf.stack([ids.flat_values] * 2, axis=-1)),
        "often_empty": ids[:, 2:].to_sparse(),
        "cube": tf.sparse.from_dense(tf.reshape(inputs["wide"] % 3, [-1, 4, 5])),
        "nan": tf.sqrt(inputs["x"] - 0.5),
        "mask": tf.ones_like(ids).to_tensor(shape=[None, 4]),
    }


def small_preprocessing_fn(inputs, custom_config):
    """Has no analyzer, and so runs in a fraction of the time."""
    if custom_config.get("fail"):
        raise RuntimeError("this Transform run fails")
    return {"x": inputs["x"] + custom_config.get("shift", 0.0), "label": inputs["label"]}


def run_fn(fn_args):
    calls["run_fn"].append(fn_args)
    if fn_args.custom_config:
        fn_args.model_properties.update(fn_args.custom_config["properties"])
    os.makedirs(fn_args.serving_model_dir)


def reading_run_fn(fn_args):
    tf.io.gfile.glob(fn_args.train_files)


def training_run_fn(fn_args):
    import keras

    calls["run_fn"].append(fn_args)
    fn_args.model_properties["steps"] = fn_args.bundle.steps("train", 32)
    labels = fn_args.bundle.label_transform
    model = _classifier(fn_args.bundle.num_classes, learning_rate=0.1)
    model.compile("adam", loss=labels.keras_loss(), weighted_metrics=labels.keras_metrics())
    model.fit(_only_x(fn_args.bundle.dataset("train", batch_size=32)), verbose=0)
    archive = keras.export.ExportArchive()
    archive.track(model)
    spec = {"x": tf.io.FixedLenFeature([1], tf.float32)}
    archive.add_endpoint(
        "serving_default",
        lambda examples: model(tf.io.parse_example(examples, spec)["x"]),
        input_signature=[tf.TensorSpec([None], tf.string, name="examples")],
    )
    archive.write_out(fn_args.serving_model_dir, verbose=False)


def tuner_fn(fn_args):
    import keras_tuner
    from tfx import v1 as tfx

    calls["tuner_fn"].append(fn_args)
    config = fn_args.custom_config or {}
    if not config.get("train"):

        class Parabola(keras_tuner.GridSearch):
            def run_trial(self, trial):
                return (trial.hyperparameters.Choice("rate", config.get("rates", [1, 2])) - 2) ** 2

        return tfx.components.TunerFnResult(
            Parabola(max_trials=3, directory=fn_args.working_dir), {}
        )

    bundle = fn_args.bundle

    def build(hp):
        model = _classifier(bundle.num_classes, hp.Choice("rate", [0.0, 0.3]))
        model.compile(model.optimizer, loss=bundle.label_transform.keras_loss())
        return model

    tuner = keras_tuner.GridSearch(build, "loss", max_trials=2, directory=fn_args.working_dir)
    train = _only_x(bundle.dataset("train", batch_size=10))
    return tfx.components.TunerFnResult(tuner, {"x": train, "epochs": 2, "verbose": 0})


def _classifier(num_classes, learning_rate):
    import keras

    dense = keras.layers.Dense(num_classes, "softmax", kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((1,)), dense])
    model.compile(keras.optimizers.SGD(learning_rate))
    return model


def _only_x(dataset):
    return dataset.map(lambda features, label, weight: (features["x"], label, weight))
