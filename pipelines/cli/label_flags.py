"""A `LabelTransform`, given on the command line: one flag for each argument."""

import argparse
import codecs
from pathlib import Path
from typing import Any, NamedTuple

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import LabelTransform
from tfx_bridge.labels.arguments import CHOICES
from tfx_bridge.pipelines.cli.class_names_file import read_class_names

_FLAGS: dict[str, dict[str, Any]] = {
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
    "class_names": {"nargs": "+", "metavar": "NAME", "help": "in the order of ids; or one file"},
    "positive_class": {"metavar": "NAME", "help": "the class that AUC and its kin are about"},
}

# Each of these has a second meaning, so it may be given twice.
_SHARED_FLAGS = {
    "encoding": ("NAME", "of the label: one_hot, multi_hot or identity; or that of CSV files"),
    "prediction": (
        "NAME",
        "what the model gives: scores, ids or ranked_ids. With no --model, the first names the "
        "column of stored predictions, or one for each class with commas between them",
    ),
}


class Flags(NamedTuple):
    """`label` is only a column's name if no flag says more of it."""

    label: LabelTransform | str | None
    text_encoding: str | None
    prediction_column: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "label transform", "By default, that of --bundle, else the one recorded with the model."
    )
    group.add_argument("--label", metavar="KEY", help="the label feature, after Transform")
    for name, options in _FLAGS.items():
        group.add_argument(_flag(name), **options)
    for name, (metavar, meaning) in _SHARED_FLAGS.items():
        group.add_argument(_flag(name), action="append", default=[], metavar=metavar, help=meaning)


def read(args: argparse.Namespace) -> Flags:
    given = {name: value for name in _FLAGS if (value := getattr(args, name)) is not None}
    column, *kinds = [None, *args.prediction] if args.model else args.prediction or [None]
    encodings = [name for name in args.encoding if name in CHOICES["encoding"]]
    given |= {
        k: each[-1] for k, each in {"prediction": kinds, "encoding": encodings}.items() if each
    }
    text_encoding = next((name for name in args.encoding if name not in CHOICES["encoding"]), None)
    if kinds and kinds[-1] not in CHOICES["prediction"]:
        raise BridgeError(
            f"--prediction must be one of {CHOICES['prediction']} here, not {kinds[-1]!r}. It "
            "names a column only the first time, and only with no --model."
        )
    if text_encoding and not _is_text_encoding(text_encoding):
        raise BridgeError(
            f"--encoding must be one of {CHOICES['encoding']}, or name a text encoding such as "
            f"cp1252, not {text_encoding!r}."
        )
    if len(given.get("class_names", ())) == 1:
        given["class_names"] = read_class_names(Path(*given["class_names"]), given.get("depth"))
    if given and args.label is None:
        raise BridgeError(
            f"{_flag(next(iter(given)))} describes a label. Name it with --label KEY."
        )
    return Flags(
        LabelTransform(args.label, **given) if given else args.label, text_encoding, column
    )


def _is_text_encoding(name: str) -> bool:
    try:
        return bool(codecs.lookup(name))
    except LookupError:
        return False


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
