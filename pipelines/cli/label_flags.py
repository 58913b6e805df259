"""A `LabelTransform`, given on the command line: one flag for each argument."""

import argparse
from typing import Any

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import LabelTransform
from tfx_bridge.labels.arguments import CHOICES

_FLAGS: dict[str, dict[str, Any]] = {
    "encoding": {"choices": CHOICES["encoding"]},
    "depth": {"type": int, "metavar": "N", "help": "the number of classes"},
    "shape": {"type": int, "nargs": "+", "metavar": "N", "help": "of a label that is stored flat"},
    "vocabulary": {"metavar": "NAME", "help": "a vocabulary of the transform graph"},
    "id_offset": {"type": int, "metavar": "N", "help": "ids before the vocabulary"},
    "num_oov_buckets": {"type": int, "metavar": "N", "help": "ids after the vocabulary"},
    "ignore_id": {"type": int, "metavar": "ID", "help": "the id of padding"},
    "mask_key": {"metavar": "KEY", "help": "a feature that is 0 where a position does not count"},
    "from_logits": {"action": argparse.BooleanOptionalAction, "help": "the model gives logits"},
    "on_unknown": {"choices": CHOICES["on_unknown"], "help": "for a label beyond the depth"},
    "raw_key": {"metavar": "KEY", "help": "the raw feature behind a scaled regression target"},
    "output_name": {"metavar": "NAME", "help": "the model output to score"},
    "class_names": {"nargs": "+", "metavar": "NAME", "help": "in the order of their ids"},
    "prediction": {"choices": CHOICES["prediction"], "help": "what the model gives"},
    "positive_class": {"metavar": "NAME", "help": "the class that AUC and its kin are about"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "label transform", "By default, that of --bundle, else the one recorded with the model."
    )
    group.add_argument("--label", metavar="KEY", help="the label feature, after Transform")
    for name, options in _FLAGS.items():
        group.add_argument(_flag(name), **options)


def read(args: argparse.Namespace) -> LabelTransform | None:
    given = {name: value for name in _FLAGS if (value := getattr(args, name)) is not None}
    if args.label is not None:
        return LabelTransform(args.label, **given)
    if given:
        raise BridgeError(
            f"{_flag(next(iter(given)))} describes a label. Name it with --label KEY."
        )
    return None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
