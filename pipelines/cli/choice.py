"""The options that choose a demo pipeline and its data, for `demo` and `compile`."""

import argparse
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.classifier.data import LabelledRows, read_rows
from tfx_bridge.pipelines.language_model.data import Corpus, read_corpus
from tfx_bridge.pipelines.locations import Locations
from tfx_bridge.pipelines.readers.numbers import DECIMAL_MARKS

LANGUAGE_MODEL, CLASSIFIER = "language-model", "classifier"


@dataclass(frozen=True)
class Choice:
    name: str
    data: Corpus | LabelledRows

    def module(self, name: str) -> Any:
        """Imports the chosen pipeline's `pipeline` or `summary` module, and with it TFX."""
        return importlib.import_module(f"tfx_bridge.pipelines.{self.name.replace('-', '_')}.{name}")

    def options(self, **changes: Any) -> Any:
        return self.module("pipeline").Options.for_data(self.data, **changes)

    def create_pipeline(
        self, locations: Locations, beam_pipeline_args: Sequence[str] | None = None, **changes: Any
    ) -> Any:
        create = self.module("pipeline").create_pipeline
        return create(locations, self.options(**changes), beam_pipeline_args)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pipeline",
        choices=(LANGUAGE_MODEL, CLASSIFIER),
        help=f"default: {CLASSIFIER} with --csv, else {LANGUAGE_MODEL}",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--text",
        type=Path,
        metavar="FILE",
        help="the language model's text (default: Python's language reference)",
    )
    source.add_argument(
        "--csv",
        type=Path,
        metavar="FILE",
        help="the classifier's table (default: scikit-learn's breast cancer data)",
    )
    parser.add_argument("--label", metavar="COLUMN", help="the column of --csv to predict")
    parser.add_argument(
        "--decimal",
        choices=DECIMAL_MARKS,
        help="the decimal mark of --csv, where its numbers do not show it",
    )


def read(args: argparse.Namespace) -> Choice:
    """Reads the chosen data. Bad input is refused here, before TensorFlow is loaded."""
    name = args.pipeline or (CLASSIFIER if args.csv else LANGUAGE_MODEL)
    if args.text and name == CLASSIFIER:
        raise BridgeError("--text is for the language model. The classifier takes --csv FILE.")
    if args.csv and name == LANGUAGE_MODEL:
        raise BridgeError("--csv is for the classifier. The language model takes --text FILE.")
    if args.csv and not args.label:
        raise BridgeError("--csv needs --label COLUMN, the name of the column to predict.")
    if not args.csv and (args.label or args.decimal):
        raise BridgeError("--label and --decimal describe a table. Name it with --csv FILE.")
    if name == CLASSIFIER:
        return Choice(name, read_rows(args.csv, args.label, args.decimal))
    return Choice(name, read_corpus(args.text))
