"""Turns what a user gives as data or as a model, outside a pipeline, into a job's inputs."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from tfx_bridge import storage
from tfx_bridge.data import read_table
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import ModelFiles
from tfx_bridge.evaluation.plan import example_files
from tfx_bridge.examples.in_memory import InMemory
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.storage import layout

# Spreadsheets and archives are among them, since `read_table` says what to do with those.
_TABLE_NAME = re.compile(r"\.((csv|tsv|tab|txt)(\.gz|\.zip)?|xlsx?)$", re.IGNORECASE)
_TEXT_START = re.compile(rb"(?!PAR1)(\xef\xbb\xbf)?[\t\n\r -~]{12}")
_IN_MEMORY = "<table>"


def examples_of(data: Any, **reading: Any) -> tuple[ExampleSource, list[str]]:
    """Returns the rows, and notes on what is passed over. `reading` is for `read_table`."""
    if hasattr(data, "to_arrow"):  # As polars's frames have.
        data = data.to_arrow()
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pd.DataFrame | pa.Table):
        return ExampleSource([_IN_MEMORY], InMemory.of({_IN_MEMORY: data})), []
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if not (isinstance(paths, Sequence) and all(isinstance(p, str | os.PathLike) for p in paths)):
        raise BridgeError(
            "The data must be a pandas frame, an Arrow table, or paths of CSV, Parquet or TFRecord "
            f"files, not this {type(data).__name__}."
        )
    files, notes = _find_files(paths)
    texts = [path for path in files if _TABLE_NAME.search(path)]
    if not texts and _TEXT_START.match(storage.read(files[0], 16)):
        texts = files
    if not texts:
        return ExampleSource.of(files), notes
    for path in (path for path in files if path not in texts or storage.is_remote(path)):
        problem = "is not on this machine" if path in texts else f"is not CSV, as {texts[0]} is"
        raise BridgeError(
            f"{path} {problem}. Give local CSV files alone, or files of another kind."
        )
    frames = {path: read_table(Path(path), **reading) for path in texts}
    notes += [note for frame in frames.values() for note in frame.attrs["notes"]]
    return ExampleSource(files, InMemory.of(frames)), notes


def model_of(given: Any) -> ModelFiles | None:
    if given is None:
        return None
    if isinstance(given, str | os.PathLike) or hasattr(given, "uri"):
        return ModelFiles.with_record(layout.saved_model_in(storage.location(given)))
    name = getattr(given, "__name__", type(given).__name__)
    return ModelFiles(f"<{name}>", load=functools.partial(_itself, given), is_stored=False)


def _itself(model: Any) -> Any:
    return model


def _find_files(paths: Sequence[Any]) -> tuple[list[str], list[str]]:
    """Returns the files, and notes on what is passed over."""
    files, folders, other_splits, skipped = [], [], [], []
    for given in paths:
        # A path that exists is never a pattern, even with brackets in it.
        pattern, found = os.fspath(given), []
        for path in [pattern] if storage.exists(pattern) else storage.glob(pattern):
            if storage.is_folder(split := layout.split_folder(path, "eval")):
                others = [each for each in layout.splits_in(path) if each != "eval"]
                other_splits += [layout.split_folder(path, each) for each in others]
                path = split
            if storage.is_folder(path):
                inner, others = example_files.files_under(path)
                folders.append(path)
                found += inner
                skipped += others
            elif path == pattern or not example_files.is_a_mark(path):
                found.append(path)
        if not found:
            raise BridgeError(f"There is no file of examples at {pattern}.")
        files += found
    if not files:
        raise BridgeError("examples is empty. Give files, folders of them, or patterns.")
    given_folders = set(map(storage.location, folders))
    unread = [each for each in other_splits if storage.location(each) not in given_folders]
    notes = example_files.passed_over(unread, "an artifact stands for its eval split")
    return files, notes + example_files.note_on_skipped(skipped)
