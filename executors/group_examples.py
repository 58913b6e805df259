"""The executor of GroupExamples."""

import json
from typing import Any

from tfx_bridge import storage
from tfx_bridge.compat import examples as compat
from tfx_bridge.compat.components import Artifacts
from tfx_bridge.errors import BridgeError, unwrapped
from tfx_bridge.examples import grouping_note
from tfx_bridge.examples.grouping import group_rows
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.executors.beam import BeamExecutor
from tfx_bridge.storage import layout, shards

_PAYLOAD_FORMATS = ("FORMAT_TF_EXAMPLE", "FORMAT_TF_SEQUENCE_EXAMPLE")


class Executor(BeamExecutor):
    """Groups each split's rows, over all input spans, into one Examples artifact."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        self._log_startup(input_dict, output_dict, exec_properties)
        self._require_reachable(input_dict, output_dict)
        keys = tuple(json.loads(exec_properties["keys"]))
        # The same folder may have been imported twice.
        given = input_dict.get("input_examples", [])
        distinct = {shards.real_path(storage.location(span)): span for span in given}
        spans = {storage.location(span): span for span in distinct.values()}
        payload_format, splits = _common_layout(list(spans.values()))
        sources = {split: _source(list(spans.values()), split) for split in splits}
        (output,) = output_dict["examples"]
        uri = storage.location(output)

        with unwrapped(), self._make_beam_pipeline() as pipeline:
            for split in splits:
                folder = layout.split_folder(uri, split)
                pipeline | f"Group[{split}]" >> group_rows(sources[split], keys, folder)

        grouping_note.Grouping(keys, source_uris=tuple(sorted(spans))).write(uri)
        output.split_names = json.dumps(splits)
        output.span = max(map(_span_number, spans.values()))
        output.set_int_custom_property("span", output.span)
        output.set_string_custom_property("payload_format", payload_format)
        output.set_string_custom_property("grouped_by", json.dumps(keys))


def _common_layout(spans: list[Any]) -> tuple[str, list[str]]:
    """The payload format and the splits, which all spans must share."""
    if not spans:
        raise BridgeError("GroupExamples got no Examples artifact. Run ExampleGen first.")
    layouts = []
    for span in spans:
        payload, files = compat.get_payload_format_string(span), compat.get_file_format(span)
        if payload not in _PAYLOAD_FORMATS or files != "tfrecords_gzip":
            raise BridgeError(
                f"GroupExamples reads TFRecords of Example or SequenceExample, but {span.uri} "
                f"holds {payload} in {files} files."
            )
        splits = json.loads(span.split_names or "[]")
        if not splits:
            raise BridgeError(
                f"{span.uri} lists no splits. Give its Importer "
                """properties={"split_names": '["train", "eval"]'}."""
            )
        layouts.append((payload, splits))
        if (payload, set(splits)) != (layouts[0][0], set(layouts[0][1])):
            raise BridgeError(
                f"GroupExamples joins its inputs, so they must agree, but {spans[0].uri} has "
                f"{layouts[0]} and {span.uri} has {layouts[-1]}."
            )
    return layouts[0]


def _source(spans: list[Any], split: str) -> ExampleSource:
    """A SequenceExample's context has the same place and layout as an Example's features."""
    files = [path for span in spans for path in _files(span, split)]
    if ExampleSource.of(files).format.payload_format not in _PAYLOAD_FORMATS:
        raise BridgeError(
            f"GroupExamples reads TFRecords, but {files[0]} is Parquet. Use batch_by= of "
            "Bundle.dataset, which groups in memory."
        )
    return ExampleSource(files)


def _files(span: Any, split: str) -> list[str]:
    (pattern,) = compat.get_split_file_patterns([span], split)
    folder = pattern.removesuffix("/*")
    if storage.is_folder(folder):
        paths, problem = storage.files_in(folder), shards.folder_problem(folder)
    else:
        # The artifact's own pattern, over files that anyone may have written.
        paths = [path for path in storage.glob(pattern) if not storage.is_folder(path)]
        folders = {storage.parent(path) for path in paths}
        each = ([path for path in paths if storage.parent(path) == at] for at in sorted(folders))
        problem = next(filter(None, map(shards.shard_problem, each)), None)
    if problem or not paths:
        raise BridgeError(
            problem or f"Split {split!r} has no files at {pattern}. Generate it again."
        )
    return paths


def _span_number(span: Any) -> int:
    # ExampleGen sets a custom property, and leaves the declared one at 0.
    return int(span.span or span.get_int_custom_property("span"))
