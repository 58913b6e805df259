import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfx_bridge import LabelTransform
from tfx_bridge.bundle.model_record import write_model_record
from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.training import warm_start
from tfx_bridge.training.weights import old_ids

pytestmark = pytest.mark.portable
FRESH = -7.0


def words(letters, id_offset=0, num_oov_buckets=0):
    return ResolvedLabelTransform(
        "y",
        vocabulary="words",
        tokens=tuple(letter.encode() for letter in letters),
        id_offset=id_offset,
        num_oov_buckets=num_oov_buckets,
        depth=id_offset + len(letters) + num_oov_buckets,
    )


def bundle_with(main_run, label):
    bundle = main_run.bundle.with_train_splits("train")
    bundle.label_transforms = (label,)
    return bundle


def build(inputs, outputs, width=1):
    ids = keras.Input((2,), dtype="int64")
    hidden = keras.layers.Embedding(inputs, width, name="embedding")(ids)
    hidden = keras.layers.Dense(width)(keras.layers.Dense(width)(hidden))
    model = keras.Model(ids, keras.layers.Dense(outputs, name="scores")(hidden))
    for weight in model.weights:
        weight.assign(np.full(weight.shape, FRESH))
    return model


def numbered(model):
    """Fills the model's n-th weight with n00 + 1, 2, 3..., and returns the model."""
    for index, weight in enumerate(model.weights):
        values = index * 100 + 1 + np.arange(np.prod(weight.shape))
        weight.assign(values.reshape(weight.shape))
    return model


def export(model, folder, how="archive"):
    path, spec = str(folder / "Format-Serving"), tf.TensorSpec([None, 2], tf.int64)
    if how == "archive":
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", model.call, input_signature=[spec])
        archive.write_out(path, verbose=False)
    else:
        serve = tf.function(lambda ids: model(ids), input_signature=[spec])
        tf.saved_model.save(model, path, signatures=serve)
    return path


def values(model):
    return [weight.numpy().ravel().tolist() for weight in model.weights]


@pytest.fixture(scope="module")
def base(main_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    write_model_record(folder, bundle_with(main_run, words("abc")))
    return export(numbered(build(3, 3)), folder)


@pytest.mark.parametrize("how", ["archive", "saved_model"])
def test_rows_follow_their_words(main_run, tmp_path, how):
    write_model_record(tmp_path, bundle_with(main_run, words("abc")))
    path, model = export(numbered(build(3, 3)), tmp_path, how), build(3, 3)
    done = warm_start(model, path, bundle_with(main_run, words("cad")), ["embedding", "scores"])
    assert values(model) == [
        [3, 1, FRESH],
        *([101], [201], [301], [401]),
        [503, 501, FRESH],
        [603, 601, FRESH],
    ]
    assert done.moved == {"embedding/embeddings": 2, "scores/kernel": 2, "scores/bias": 2}
    assert (len(done.copied), done.fresh) == (4, [])


def test_an_input_vocabulary_that_is_not_the_labels(main_run, tmp_path):
    path = export(numbered(build(4, 2)), tmp_path)
    old_graph = shutil.copytree(main_run.bundle.transform_graph_uri, tmp_path / "graph")
    (old_graph / "transform_fn/assets/animals").write_text("owl\ncat\n")
    layers = {"embedding": LabelTransform("animal_id", vocabulary="animals", num_oov_buckets=2)}
    model = build(5, 2)
    with pytest.raises(BridgeError, match="base_transform_graph="):
        warm_start(model, path, main_run.bundle, layers)
    warm_start(model, path, main_run.bundle, layers, base_transform_graph=str(old_graph))
    assert values(model)[0] == [2, FRESH, 1, 3, 4]


@pytest.mark.parametrize("seed", range(20))
def test_an_id_moves_only_to_the_id_of_the_same_name(seed):
    random = np.random.default_rng(seed)
    old, new = (
        words(random.permutation(list("abcdef"))[: random.integers(1, 7)], random.integers(3), 2)
        for _ in range(2)
    )
    expected = [old.class_names.index(n) if n in old.class_names else -1 for n in new.class_names]
    assert old_ids(old, new).tolist() == expected


def test_buckets_start_afresh_when_their_number_changes():
    assert old_ids(words("a", 0, 2), words("a", 0, 3)).tolist() == [0, -1, -1, -1]


def test_the_first_run_has_no_base_model(main_run):
    assert warm_start(build(3, 3), None, main_run.bundle, ["embedding"]) is None


@pytest.mark.parametrize(
    ("sizes", "layers", "message"),
    [
        ((3, 3), ["embeding"], "'embeding'.*'embedding'"),
        ((3, 4), ["embedding", "scores"], "Cannot move 'scores/kernel'"),
        ((3, 3, 2), ["embedding"], "other axis must stay the same"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(main_run, base, sizes, layers, message):
    model = build(*sizes)
    with pytest.raises(BridgeError, match=message):
        warm_start(model, base, bundle_with(main_run, words("cad")), layers)
    assert {value for weight in values(model) for value in weight} == {FRESH}


def test_ids_without_a_vocabulary_cannot_be_followed(main_run, base):
    with pytest.raises(BridgeError, match="Set vocabulary="):
        warm_start(build(2, 2), base, main_run.bundle, ["scores"])


def test_rows_follow_their_class_names(main_run, tmp_path, base):
    def listed(names):
        return bundle_with(
            main_run, ResolvedLabelTransform.of(LabelTransform("y", class_names=names))
        )

    path, model = export(numbered(build(3, 3)), tmp_path), build(3, 2)
    with pytest.raises(BridgeError, match="no record of the class_names"):
        warm_start(model, path, listed(["c", "d"]), ["scores"])
    write_model_record(tmp_path, listed(["a", "b", "c"]))
    for old in (path, base):
        model = build(3, 2)
        warm_start(model, old, listed(["c", "d"]), ["scores"])
        assert values(model)[-1] == [603, FRESH]
