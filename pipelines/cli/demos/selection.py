"""The options that choose a demo pipeline and its data, for `demo` and `compile`."""

import argparse
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.language_model.data import read_corpus
from tfx_bridge.pipelines.locations import Locations

LANGUAGE_MODEL, CLASSIFIER = "language-model", "classifier"


@dataclass(frozen=True)
class Choice:
    name: str
    data: Any  # A Corpus or LabelledRows.

    @property
    def _module(self) -> Any:
        """Imports the pipeline, and with it TFX."""
        return importlib.import_module(
            f"tfx_bridge.pipelines.{self.name.replace('-', '_')}.pipeline"
        )

    def options(self, **changes: Any) -> Any:
        return self._module.Options.for_data(self.data, **changes)

    def create_pipeline(
        self, locations: Locations, beam_pipeline_args: Sequence[str] | None = None, **changes: Any
    ) -> Any:
        return self._module.create_pipeline(locations, self.options(**changes), beam_pipeline_args)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, add_source = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    default = f"default: {CLASSIFIER} with --csv, else {LANGUAGE_MODEL}"
    add("--pipeline", choices=(LANGUAGE_MODEL, CLASSIFIER), help=default)
    text = "the language model's text (default: Python's language reference)"
    add_source("--text", type=local_path, metavar="FILE", help=text)
    table = "the classifier's table (default: scikit-learn's breast cancer data)"
    add_source("--csv", type=local_path, metavar="FILE", help=table)
    add("--encoding", metavar="NAME", help="that file's encoding, such as cp1250")
    add("--label", metavar="COLUMN", help="the column of --csv to predict")
    add("--decimal", choices=("point", "comma"), help="where the numbers of --csv do not show it")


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
    if args.encoding and not (args.text or args.csv):
        raise BridgeError("--encoding describes a file. Name it with --text FILE or --csv FILE.")
    if name == LANGUAGE_MODEL:
        return Choice(name, read_corpus(args.text, args.encoding))
    from tfx_bridge.pipelines.classifier.data import read_rows  # Imports pandas, unlike --help.

    return Choice(name, read_rows(args.csv, args.label, args.decimal, args.encoding))
