"""For functions, estimators and ONNX: what they may not see, and a classifier's two columns."""

import dataclasses
from collections.abc import Collection

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.models.model import Model
from tfx_bridge.evaluation.models.one_column import OneColumn
from tfx_bridge.evaluation.plan import label_inference
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.predictions.unpaired import Unpaired
from tfx_bridge.labels.lists import densify


def hidden_features(answers: Collection[str], source: BlockSource, sample: Block) -> set[str]:
    """Returns `answers`, which are labels and stored predictions, and all that gives them away."""
    hidden = {*answers, *source.stacks}.union(*(source.stacks.get(name, ()) for name in answers))
    traces = source.graph.traces if source.graph else {}
    for key in traces.keys() & sample.computed_first.keys() & set(answers):
        raw, label = traces[key].inputs, densify(sample.computed_first[key])[0]
        # A sequence's inputs and its labels both come from its text.
        if len(raw) == 1 and label.shape[1:].num_elements() == 1:
            hidden.update(raw, (name for name, each in traces.items() if each.inputs == raw))
    # A struct is one column of a frame.
    return hidden | {name.partition(".")[0] for name in hidden} - sample.stored.keys()


def with_one_score(head: Head, model: Model, sample: Block) -> tuple[Head, Model]:
    """Of the probabilities of two classes, a binary label takes the second class's."""
    label, is_paired = head.label, not isinstance(head.prediction, Unpaired)
    if not (label.encoding == "identity" and is_paired and head.output in model.outputs):
        return head, model
    is_single = head.targets(sample).values[:1].size == 1
    if not is_single or label_inference.output_shape(model, head.output, sample) != (2,):
        return head, model
    output, names = label_inference.class_list(model, sample) or ("", [])
    classes = list(label.tokens or (b"0", b"1"))
    if set(names) == set(classes):
        head = dataclasses.replace(head, named_by=("", tuple(classes)))
    elif names and not output and label.tokens and not set(names) & {b"0", b"1"}:
        raise BridgeError(
            f"The model's classes are {names}, and those of label {label.key!r} are {classes}. "
            "Give both the same names."
        )
    return head, OneColumn(model, head.output, int(names != classes[::-1]))
