"""The module of the Tuner and the Trainer, which read the same bundle."""

from collections.abc import Mapping
from typing import Any

import keras
import keras_tuner
import tensorflow as tf
from tfx import v1 as tfx

from tfx_bridge import Bundle
from tfx_bridge.pipelines.classifier.features import CATEGORIES, LABELS
from tfx_bridge.pipelines.shared import keras_models

# One pass over a small table is too few steps to tell whether the model is still improving.
_MIN_STEPS_PER_EPOCH = 20


def tuner_fn(fn_args: Any) -> Any:
    bundle, config = fn_args.bundle, fn_args.custom_config
    keras.utils.set_random_seed(config["seed"])
    tuner = keras_tuner.RandomSearch(
        lambda hyperparameters: build_model(bundle, hyperparameters),
        objective="val_loss",
        max_trials=config["trials"],
        seed=config["seed"] + 1,  # keras-tuner takes 0 for "no seed".
        directory=fn_args.working_dir,
        overwrite=True,
    )
    return tfx.components.TunerFnResult(tuner=tuner, fit_kwargs=_fit_arguments(bundle, config))


def run_fn(fn_args: Any) -> None:
    bundle, config = fn_args.bundle, fn_args.custom_config
    keras.utils.set_random_seed(config["seed"])
    hyperparameters = keras_tuner.HyperParameters.from_config(fn_args.hyperparameters)
    model = build_model(bundle, hyperparameters)
    history = model.fit(**_fit_arguments(bundle, config))

    fn_args.model_properties.update(
        hyperparameters.values, classes=bundle.num_classes, epochs=len(history.epoch)
    )
    columns = [name for name in bundle.transform_output.raw_feature_spec() if name != LABELS.key]
    keras_models.export(
        model,
        bundle.transform_output,
        columns,
        fn_args.serving_model_dir,
        class_names=lambda _: _class_names(bundle),
    )


def build_model(bundle: Bundle, hyperparameters: keras_tuner.HyperParameters) -> keras.Model:
    units = hyperparameters.Choice("units", [16, 64])
    inputs = {
        name: keras.Input(spec.shape, dtype=spec.dtype.name, name=name)
        for name, spec in bundle.transform_output.transformed_feature_spec().items()
        if name != LABELS.key
    }
    terms = []
    if "numbers" in inputs:
        terms.append(keras.layers.Dense(units)(inputs["numbers"]))
    if CATEGORIES in inputs:
        size = bundle.transform_output.num_buckets_for_transformed_feature(CATEGORIES)
        terms.append(keras.ops.sum(keras.layers.Embedding(size, units)(inputs[CATEGORIES]), axis=1))
    hidden = keras.layers.ReLU()(sum(terms[1:], terms[0]))
    hidden = keras.layers.Dropout(hyperparameters.Choice("dropout", [0.1, 0.3]))(hidden)
    model = keras.Model(inputs, keras.layers.Dense(bundle.num_classes, "softmax")(hidden))
    optimizer = keras.optimizers.Adam(hyperparameters.Choice("learning_rate", [0.003, 0.01]))
    model.compile(optimizer, bundle.label_transform.keras_loss())
    return model


def _fit_arguments(bundle: Bundle, config: Mapping[str, Any]) -> dict[str, Any]:
    batch_size = config["batch_size"]
    # Each class counts equally, with weights from the train split's exact counts.
    train, validation = (
        bundle.dataset(split, batch_size, class_weights=True, seed=config["seed"])
        for split in ("train", "validation")
    )
    steps = max(bundle.steps("train", batch_size), _MIN_STEPS_PER_EPOCH)
    return {
        "x": train.repeat(),
        "steps_per_epoch": min(steps, config["max_steps_per_epoch"]),
        "epochs": config["epochs"],
        "validation_data": validation,
        "callbacks": [
            keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True),
            keras_models.log_epochs(),
        ],
        "shuffle": False,  # The dataset shuffles itself.
        "verbose": 0,
    }


def _class_names(bundle: Bundle) -> Any:
    """A signature that names the columns of `scores`, whose order changes with the data."""
    names = list(bundle.class_names)
    return tf.function(lambda: {"names": tf.constant(names)}, input_signature=[])
