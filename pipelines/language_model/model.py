"""The Trainer's module. Every size that depends on the data comes from the Trainer's inputs."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_bridge import Bundle
from tfx_bridge.pipelines.language_model import tokens
from tfx_bridge.pipelines.shared import keras_models

_SUGGESTIONS = 5


def run_fn(fn_args: Any) -> None:
    bundle, config = fn_args.bundle, fn_args.custom_config
    keras.utils.set_random_seed(config["seed"])
    batch_size = config["batch_size"]
    steps = min(bundle.steps("train", batch_size), config["max_steps"])
    epochs = min(config["epochs"], config["max_steps"] // steps)

    model = build_model(bundle, _sequence_length(fn_args.post_transform_stats), config)
    schedule = keras.optimizers.schedules.CosineDecay(
        config["learning_rate"], steps * epochs, alpha=0.1
    )
    model.compile(keras.optimizers.Adam(schedule), bundle.label_transform.keras_loss())
    history = model.fit(
        bundle.dataset("train", batch_size, features=model.input, seed=config["seed"]).repeat(),
        steps_per_epoch=steps,
        epochs=epochs,
        validation_data=bundle.dataset("validation", batch_size, features=model.input),
        callbacks=[
            keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True),
            keras_models.log_epochs(),
        ],
        shuffle=False,  # The dataset shuffles itself.
        verbose=0,
    )

    fn_args.model_properties.update(
        classes=bundle.num_classes,
        steps=steps * len(history.epoch),
        validation_perplexity=math.exp(min(history.history["val_loss"])),
    )
    keras_models.export(
        model,
        bundle.transform_output,
        ["text"],
        fn_args.serving_model_dir,
        next_words=lambda transform: _next_words(model, transform, bundle),
    )


def build_model(bundle: Bundle, sequence_length: int, config: Mapping[str, Any]) -> keras.Model:
    ids = keras.Input([sequence_length], dtype="int64", name="input_ids")
    hidden = keras.layers.Embedding(bundle.num_classes, config["embedding_size"])(ids)
    # On a GPU, cuDNN's LSTM would be exported too, and a CPU cannot run it.
    lstm = keras.layers.LSTM(config["lstm_units"], return_sequences=True, use_cudnn=False)
    hidden = lstm(hidden)
    hidden = keras.layers.Dropout(config["dropout"])(hidden)
    output = keras.layers.Dense(bundle.num_classes)
    model = keras.Model({"input_ids": ids}, output(hidden))
    # Start as the unigram model, so that all of a short training goes into learning context.
    counts = bundle.label_counts("train") + 0.1
    output.bias.assign(np.log(counts / counts.sum()))
    return model


def _sequence_length(statistics: Any) -> int:
    (feature,) = (f for f in statistics.datasets[0].features if f.path.step == ["input_ids"])
    return feature.num_stats.common_stats.max_num_values


def _next_words(model: keras.Model, transform: Callable[..., Any], bundle: Bundle) -> Any:
    """A signature for people: the likeliest tokens after each of a batch of short texts."""
    names = list(bundle.class_names)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="text")])
    def next_words(text: tf.Tensor) -> keras_models.Tensors:
        ids = transform({"text": text[:, None]})["input_ids"]
        last = tf.math.count_nonzero(ids != tokens.PADDING_ID, axis=1) - 1
        logits = tf.gather(model({"input_ids": ids}, training=False), last, batch_dims=1)
        top = tf.math.top_k(tf.nn.softmax(logits), min(_SUGGESTIONS, len(names)))
        return {"words": tf.gather(names, top.indices), "probabilities": top.values}

    return next_words
