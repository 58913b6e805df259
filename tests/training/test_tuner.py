import json
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pytest
import tf_keras
from tfx import v1 as tfx

from tests.training.calls import calls
from tests.training.support import importer
from tfx_bridge.components import Tuner
from tfx_bridge.errors import BridgeError

DATA = {"x": np.ones([4, 1]), "y": np.ones([4, 1]), "verbose": 0}


class Subclassed(tf_keras.Model):
    pass


class OwnTrials(keras_tuner.GridSearch):
    def run_trial(self, trial, **data):
        return self.hypermodel.build(trial.hyperparameters).evaluate(**data)


def legacy_model():
    model = tf_keras.Sequential([tf_keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def tune(workspace, make_model, tuner_class=keras_tuner.GridSearch, **limit):
    def build(hp):
        hp.Choice("rate", [1, 2, 3])
        return make_model()

    def tuner_fn(fn_args):
        tuner = tuner_class(
            build, "loss", directory=fn_args.working_dir, **limit or {"max_trials": 1}
        )
        return tfx.components.TunerFnResult(tuner, DATA)

    calls["delegate"].append(tuner_fn)
    examples = importer(
        "Raw", workspace.raw, tfx.types.standard_artifacts.Examples, split_names='["train", "eval"]'
    )
    tuner = Tuner(examples.outputs["result"], tuner_fn=f"{__name__}.delegate")
    workspace.run("tuning", [examples, tuner])


def delegate(fn_args):
    return calls["delegate"][-1](fn_args)


@pytest.mark.parametrize("make_model", [legacy_model, Subclassed])
def test_a_legacy_model_is_refused_naming_keras_3(workspace, make_model):
    with pytest.raises(BridgeError, match=r"legacy Keras 2 .* Keras 3 .*import keras"):
        tune(workspace, make_model)


def test_what_is_no_model_at_all_keeps_keras_tuners_error(workspace):
    with pytest.raises(keras_tuner.errors.FatalTypeError, match="valid Keras Model"):
        tune(workspace, lambda: keras.layers.Dense(1))


def test_a_legacy_model_still_works_in_a_run_trial_of_ones_own(workspace):
    tune(workspace, legacy_model, OwnTrials)
    assert workspace.artifacts("tuning", "Tuner")["best_hyperparameters"]


@pytest.mark.parametrize(
    ("tuner_class", "limit"),
    [(keras_tuner.Hyperband, {"max_epochs": 2}), (keras_tuner.GridSearch, {"max_trials": None})],
)
def test_a_tuner_with_no_max_trials_lists_all_its_trials(workspace, tuner_class, limit):
    def model():
        made = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        made.compile("sgd", "mse")
        return made

    tune(workspace, model, tuner_class, **limit)
    results = workspace.artifacts("tuning", "Tuner")["tuner_results"]
    trials = json.loads(Path(results.uri, "tuner_results.json").read_text())
    assert len(trials) > 1
    assert [each["score"] for each in trials] == sorted(each["score"] for each in trials)
