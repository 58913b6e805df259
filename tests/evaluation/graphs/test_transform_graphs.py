"""Labels that only a transform graph can make, and models trained with different graphs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from pytest import approx

from tests.evaluation import without_beam
from tests.evaluation.support import (
    OVERALL,
    artifact,
    config,
    evaluate,
    metric,
    no_worse,
    rows_of,
    save_model,
    transform,
    write_examples,
)
from tfx_bridge import LabelTransform
from tfx_bridge.bundle import model_record
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.graphs.scaling import find_scaling
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph
from tfx_bridge.labels import resolve

TEXT, NUMBER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.float32)
SPECS = {"animal": TEXT, "guess": TEXT, "region": TEXT, "plan": TEXT, "price": NUMBER}
ROWS = rows_of(
    animal=["cat", "dog", "cat", "bird"],
    guess=["cat", "dog", "dog", "bird"],
    region=["N"] * 4,
    plan=["pro"] * 4,
    price=[10.0, 40.0, 10.0, 40.0],
)
IDS = LabelTransform("animal", vocabulary="animals")
NAMES = LabelTransform("name", vocabulary="animals")


def preprocessing_fn(raw):
    vocabulary = tft.vocabulary(raw["animal"], vocab_filename="animals")
    return {
        # The label's name is also a raw feature's.
        "animal": tft.apply_vocabulary(raw["animal"], vocabulary),
        "name": raw["animal"],
        "guess_id": tft.apply_vocabulary(raw["guess"], vocabulary),
        "said": raw["guess"],
        "plan": raw["plan"],
        "price": tft.scale_to_z_score(raw["price"]),
        "unit_price": tft.scale_to_0_1(raw["price"]),
        "log_price": tf.math.log1p(raw["price"]),
        "capped_price": tf.minimum(raw["price"], 50.0),
        "plan_price": tft.scale_to_z_score_per_key(raw["price"], raw["plan"]),
    }


def run_transform(folder, commonest_first):
    animals = [name for rank, name in enumerate(commonest_first) for _ in range(3 - rank)]
    train = [{**ROWS[0], "animal": a, "price": 10.0 + 20 * (i % 2)} for i, a in enumerate(animals)]
    return transform(folder, preprocessing_fn, SPECS, ROWS, analyzed=train)


def export(folder, transformed):
    """Saves a model that predicts the `guess`, with one signature for each way to feed it."""
    layer = transformed.output.transform_features_layer()
    names = tf.constant(transformed.output.vocabulary_by_name("animals")).numpy().tolist()

    def parse(examples, name, spec):
        return {name: tf.io.parse_example(examples, {name: spec})[name]}

    def scores(ids):
        return {"scores": tf.one_hot(ids, 3)}

    integer = tf.io.FixedLenFeature([], tf.int64)
    return save_model(
        folder,
        tracked=layer,
        serving_default=lambda rows: scores(layer(parse(rows, "guess", TEXT))["guess_id"]),
        transformed=lambda rows: scores(parse(rows, "guess_id", integer)["guess_id"]),
        tensors=tf.function(scores, input_signature=[tf.TensorSpec([None], tf.int32, "guess_id")]),
        by_name=lambda rows: {
            "scores": tf.cast(parse(rows, "said", TEXT)["said"][:, None] == names, tf.float32)
        },
        zero=lambda rows: {"price": 0 * layer(parse(rows, "price", NUMBER))["price"]},
        labels=lambda rows: layer(parse(rows, "animal", TEXT)),
    )


def with_record(folder, model, transformed):
    """Returns a copy of the model with the record that our Trainer leaves."""

    class TrainedOn:
        uri = "unused"
        transform_graph_uri = transformed.graph.uri
        label_transforms = (
            resolve(IDS, transformed.output.transformed_metadata.schema, transformed.output),
        )

    copy = type(model)()
    copy.uri = str(shutil.copytree(model.uri, folder))
    model_record.write_model_record(copy.uri, TrainedOn)
    return copy


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return run_transform(tmp_path_factory.mktemp("new"), ["dog", "cat", "bird"])


@pytest.fixture(scope="module")
def model(new, tmp_path_factory):
    return export(tmp_path_factory.mktemp("model"), new)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return run_transform(tmp_path_factory.mktemp("old"), ["cat", "bird", "dog"])


@pytest.fixture(scope="module")
def old_model(old, tmp_path_factory):
    return export(tmp_path_factory.mktemp("old_model"), old)


@pytest.mark.parametrize(
    ("examples", "signature", "label"),
    [
        pytest.param("raw", "", IDS, marks=pytest.mark.portable),
        ("raw", "transformed", NAMES),
        ("raw", "tensors", IDS),
        ("examples", "transformed", NAMES),
    ],
)
def test_every_route_gives_the_same_result(tmp_path, new, model, examples, signature, label):
    metrics = ("CategoricalAccuracy", "ExampleCount", "PerClassReport", "TopConfusions")
    result = without_beam.evaluate(
        tmp_path,
        config(*metrics, signature_name=signature),
        label,
        examples=getattr(new, examples),
        transform_graph=new.graph,
        model=model,
    )
    assert (result["categorical_accuracy"], result["example_count"]) == (0.75, 4)
    recall = {name: row["recall"] for name, row in result["per_class_report"].items()}
    assert recall == {"cat": 0.5, "dog": 1, "bird": 1}
    assert result["top_confusions"]["pairs"] == [{"actual": "cat", "predicted": "dog", "count": 1}]


def test_the_models_own_preprocessing_signature_can_make_the_label(tmp_path, new, model):
    metrics = config("CategoricalAccuracy", preprocessing_function_names=["labels"])
    result = without_beam.evaluate(
        tmp_path, metrics, LabelTransform("animal"), examples=new.raw, model=model
    )
    assert result["categorical_accuracy"] == 0.75


@pytest.mark.parametrize(
    ("keys", "bound", "blessed"),
    [(["region", "plan"], 0.7, True), (["plan", "region"], 0.8, False)],
)
def test_a_threshold_on_a_cross_of_raw_features(tmp_path, new, model, keys, bound, blessed):
    accuracy = metric("CategoricalAccuracy")
    limited = accuracy.per_slice_thresholds.add()
    limited.slicing_specs.add(feature_values={key: ROWS[0][key] for key in keys})
    limited.threshold.value_threshold.lower_bound.value = bound
    metrics = config(accuracy, slices=[keys])
    result = evaluate(
        tmp_path, metrics, IDS, examples=new.raw, transform_graph=new.graph, model=model
    )
    assert result.slices()[("plan", "pro"), ("region", "N")] == {"categorical_accuracy": 0.75}
    assert result.blessed is blessed
    assert result.blessing.get_int_custom_property("blessed") == blessed


@pytest.mark.parametrize(
    ("metrics", "label", "message"),
    [
        (config("MacroF1"), IDS, r"reads 'guess'.*raw examples.*'transformed'"),
        (config("MacroF1", signature_name="transformed", slices=[["region"]]), IDS, "raw feature"),
        (config("MacroF1"), LabelTransform("animal", vocabulary="animls"), "'animals'"),
        (config("MacroF1"), LabelTransform("name"), "needs vocabulary="),
        (config("MacroF1"), LabelTransform("name", vocabulary="animals", depth=2), "depth 3"),
        (
            config("MeanAbsoluteError", signature_name="zero"),
            LabelTransform("price", encoding="identity"),
            r"\['price'\] a second time",
        ),
    ],
)
def test_transformed_examples_refuse_what_they_cannot_serve(
    tmp_path, new, model, metrics, label, message
):
    with pytest.raises(BridgeError, match=message):
        evaluate(
            tmp_path, metrics, label, examples=new.examples, transform_graph=new.graph, model=model
        )


@pytest.mark.parametrize(("raw_key", "error"), [("price", 15), (None, 1.5)])
def test_raw_key_reports_in_the_raw_units(tmp_path, new, model, raw_key, error):
    label = LabelTransform("price", encoding="identity", raw_key=raw_key)
    metrics = config("MeanAbsoluteError", signature_name="zero")
    result = without_beam.evaluate(
        tmp_path, metrics, label, examples=new.raw, transform_graph=new.graph, model=model
    )
    assert result["mean_absolute_error"] == approx(error)


def test_only_affine_scalings_are_undone(new):
    graph = TransformGraph(new.graph.uri)

    def scaling(key):
        return find_scaling(LabelTransform(key, encoding="identity", raw_key="price"), graph)

    assert scaling("unit_price").undo(np.array([0, 1.5])) == approx([10, 40])
    for key in ("log_price", "capped_price", "plan_price"):
        with pytest.raises(BridgeError, match=f"{key}' cannot be reported in the units"):
            scaling(key)


@pytest.mark.portable
def test_traces_tell_which_features_two_graphs_make_alike(new, old):
    graph, other = TransformGraph(new.graph.uri), TransformGraph(old.graph.uri)
    differing = {name for name, trace in graph.traces.items() if trace != other.traces[name]}
    assert differing == {"animal", "guess_id"}
    assert [graph.leaves_untouched(name) for name in ("plan", "price")] == [True, False]


@pytest.mark.parametrize(("examples", "signature"), [("raw", ""), ("examples", "by_name")])
def test_a_baseline_is_scored_with_its_own_vocabulary(
    tmp_path, new, model, old, old_model, examples, signature
):
    result = evaluate(
        tmp_path,
        config(no_worse(), "PerClassReport", signature_name=signature),
        IDS,
        examples=getattr(new, examples),
        transform_graph=new.graph,
        model=model,
        baseline_model=with_record(tmp_path / "baseline", old_model, old),
    )
    for name in ("candidate", "baseline"):
        values = result.slices(name)[OVERALL]
        assert values["categorical_accuracy"] == 0.75
        assert values["per_class_report"]["cat"]["recall"] == 0.5
    assert result.slices("candidate", diff=True)[OVERALL] == {"categorical_accuracy": 0}
    assert result.blessed


def test_a_baseline_is_not_given_features_of_another_graph(tmp_path, new, model, old, old_model):
    with pytest.raises(BridgeError, match=r"makes \['guess_id'\] differently.*raw ones"):
        evaluate(
            tmp_path,
            config(no_worse(), signature_name="transformed"),
            IDS,
            examples=new.examples,
            transform_graph=new.graph,
            model=model,
            baseline_model=with_record(tmp_path / "baseline", old_model, old),
        )


def test_a_baseline_without_a_record_must_carry_the_same_vocabulary(
    tmp_path, new, model, old_model
):
    inputs = {"examples": new.raw, "transform_graph": new.graph, "model": model}
    for label in (IDS, LabelTransform("animal")):
        with pytest.raises(BridgeError, match=r"no record.*same vocabulary 'animals'"):
            without_beam.evaluate(
                tmp_path, config(no_worse()), label, baseline_model=old_model, **inputs
            )
    with pytest.raises(BridgeError, match="carries another vocabulary 'animals'"):
        without_beam.evaluate(tmp_path, config(no_worse()), IDS, **{**inputs, "model": old_model})
    twin = type(model)()
    twin.uri = str(shutil.copytree(model.uri, Path(tmp_path, "twin")))
    assert evaluate(tmp_path, config(no_worse()), IDS, baseline_model=twin, **inputs).blessed


def test_transformed_examples_of_another_run_are_refused(tmp_path, new, old, model):
    def output(source, path):
        return artifact(type(source), shutil.copytree(source.uri, tmp_path / "Transform" / path))

    with pytest.raises(BridgeError, match=r"execution 3 .* execution 9"):
        evaluate(
            tmp_path,
            config("MacroF1", signature_name="transformed"),
            IDS,
            examples=output(old.examples, "transformed_examples/3"),
            transform_graph=output(new.graph, "transform_graph/9"),
            model=model,
        )


@pytest.mark.parametrize("seed", range(2))
def test_a_model_never_beats_a_copy_of_itself_with_a_reordered_vocabulary(
    tmp_path, new, model, old, old_model, seed
):
    animals, guesses = np.random.default_rng(seed).choice(["dog", "cat", "bird"], (2, 20))
    rows = [ROWS[0] | row for row in rows_of(animal=animals, guess=guesses)]
    copy = with_record(tmp_path / "copy", old_model, old)
    inputs = {"examples": write_examples(tmp_path / "rows", rows), "transform_graph": new.graph}
    inputs["model"], inputs["baseline_model"] = (model, copy)[:: 1 - 2 * seed]
    metrics = config("CategoricalAccuracy", "Perplexity", "MacroF1")
    result = without_beam.evaluate(tmp_path, metrics, IDS, **inputs)
    candidate, baseline = (result.slices(name)[OVERALL] for name in ("candidate", "baseline"))
    assert candidate == approx(baseline)
    assert candidate["categorical_accuracy"] == approx((animals == guesses).mean())


@pytest.mark.parametrize("examples", ["raw", "examples"])
def test_an_inferred_label_is_made_by_a_graph_that_is_given(tmp_path, new, model, examples):
    signature = "serving_default" if examples == "raw" else "transformed"
    metrics = config("SparseCategoricalAccuracy", label_key="animal", signature_name=signature)
    inputs = {"examples": getattr(new, examples), "model": model, "transform_graph": new.graph}
    assert evaluate(tmp_path, metrics, **inputs)["sparse_categorical_accuracy"] == 0.75


def test_with_no_label_transform_each_model_has_its_recorded_one(
    tmp_path, new, model, old, old_model
):
    result = evaluate(
        tmp_path,
        config("CategoricalAccuracy", label_key="animal"),
        examples=new.raw,
        model=with_record(tmp_path / "new", model, new),
        baseline_model=with_record(tmp_path / "old", old_model, old),
    )
    for name in ("candidate", "baseline"):
        assert result.slices(name)[()] == {"categorical_accuracy": 0.75}
