import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest

from tfx_bridge import LabelTransform
from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import (
    ResolvedLabelTransform,
    as_label_transforms,
    labels_from_json,
    labels_to_json,
)


@pytest.mark.portable
def test_every_argument_survives_serialization():
    labels = (
        LabelTransform("a", shape=[2, 3], vocabulary="v", id_offset=1, num_oov_buckets=2),
        LabelTransform("b", depth=7, ignore_id=0, mask_key="m", from_logits=False),
        LabelTransform("c", encoding="identity", raw_key="r", on_unknown="skip", output_name="o"),
    )
    assert labels_from_json(labels_to_json(labels)) == labels


def test_it_is_an_immutable_value():
    label = LabelTransform("y", shape=[2, 2])
    assert {label} == {LabelTransform("y", shape=(2, 2))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        label.depth = 3


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"key": ""}, "key"),
        ({"key": None}, "key"),
        ({"encoding": "onehot"}, "one_hot"),
        ({"depth": 0}, "depth"),
        ({"depth": 2.5}, "depth"),
        ({"depth": True}, "depth"),
        ({"depth": 2**24 + 1}, "limit is 16,777,216"),
        ({"vocabulary": "v", "num_oov_buckets": 10**9}, "limit is 16,777,216"),
        ({"shape": (2, -1)}, "shape"),
        ({"shape": 4}, "shape"),
        ({"id_offset": 1}, "vocabulary="),
        ({"from_logits": "yes"}, "from_logits"),
        ({"on_unknown": "ignore"}, "skip"),
        ({"raw_key": "r"}, "identity"),
        ({"mask_key": "y"}, "ignore_id"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises(BridgeError, match=named):
        LabelTransform(**{"key": "y", **arguments})


def test_several_labels_need_distinct_outputs():
    with pytest.raises(BridgeError, match="output_name"):
        as_label_transforms([LabelTransform("a"), LabelTransform("b")])


def test_class_names_are_distinct_and_cover_every_id():
    label = ResolvedLabelTransform(
        "y", vocabulary="v", tokens=(b"<oov>", b"\xff"), id_offset=2, num_oov_buckets=1, ignore_id=0
    )
    assert label.class_names == ("<pad>", "<reserved 1>", "<oov>", "\\xff", "<oov> #4")


def test_describing_a_label_does_not_load_tensorflow():
    code = (
        "import sys, tfx_bridge; tfx_bridge.LabelTransform('y'); print('tensorflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_class_names_give_depth_and_lookup_and_survive_every_copy():
    label = LabelTransform("y", class_names=np.array(["é", "b"]), ignore_id=-1, prediction="ids")
    assert (label.depth, label.class_names) == (2, ("é", "b"))
    assert label.encode(["b", ""]).numpy().tolist() == [[0, 1], [0, 0]]
    assert labels_from_json(labels_to_json([label])) == (label,)
    resolved = dataclasses.replace(ResolvedLabelTransform.of(label), on_unknown="skip")
    stored = ResolvedLabelTransform.from_resolved_proto(resolved.to_resolved_proto())
    assert stored == resolved
    assert stored.class_names == stored.given_names == ("é", "b")
    scores = dataclasses.replace(label, prediction="scores")
    assert float(scores.keras_loss()(np.array(["b"]), np.array([[0.5, 0.5]]))) == pytest.approx(
        np.log(2)
    )
    for each in (scores, stored):
        assert pickle.loads(pickle.dumps(each)).encode(["é"]).numpy().tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"class_names": "ab"}, "must be a list"),
        ({"class_names": {"a", "b"}}, "must be a list"),
        ({"class_names": []}, "non-empty strings"),
        ({"class_names": ["a", 1]}, "non-empty strings, not 1"),
        ({"class_names": ["a", "a"]}, "'a' twice"),
        ({"class_names": ["a"], "vocabulary": "v"}, "Give one"),
        ({"class_names": ["a"], "depth": 2}, "depth is 2"),
        ({"class_names": ["a"], "encoding": "identity"}, "two class_names"),
        ({"prediction": "ranked"}, "ranked_ids"),
        ({"prediction": "ids", "from_logits": True}, "no logits"),
        ({"prediction": "ids", "encoding": "multi_hot"}, "ranked_ids"),
        ({"prediction": "ranked_ids", "encoding": "identity"}, "Leave encoding out"),
    ],
)
def test_names_and_predictions_that_make_no_sense(arguments, message):
    with pytest.raises(BridgeError, match=message):
        LabelTransform("y", **arguments)
