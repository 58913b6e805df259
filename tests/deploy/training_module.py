"""User code for the training jobs. It reports what it was given."""

import json
import os
from pathlib import Path

import keras_tuner
from tfx import v1 as tfx


def seen(fn_args):
    return {
        "rows": fn_args.bundle.num_examples("train"),
        "post": fn_args.post_transform_stats.datasets[0].num_examples,
        "pre": fn_args.pre_transform_stats.datasets[0].num_examples,
        "extra": fn_args.extra_inputs["note"][0].value,
        "pid": os.getpid(),
    }


def run_fn(fn_args):
    Path(fn_args.serving_model_dir).mkdir(parents=True)
    fn_args.model_properties.update(
        an_int=7, a_float=0.25, a_string="é", a_bool=True, seen=json.dumps(seen(fn_args))
    )


class Search(keras_tuner.GridSearch):
    def run_trial(self, trial):
        return abs(trial.hyperparameters.Choice("width", [1, 2, 3]) - 2)


def tuner_fn(fn_args):
    folder = Path(fn_args.custom_config["folder"])
    (folder / "seen.json").write_text(json.dumps(seen(fn_args)))
    space = keras_tuner.HyperParameters()
    space.Choice("width", [1, 2, 3])
    search = Search(hyperparameters=space, max_trials=3, directory=folder / "trials")
    return tfx.components.TunerFnResult(search, {})
