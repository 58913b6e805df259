"""Score a SavedModel on TFRecord or Parquet files, with no pipeline."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfx_bridge import storage
from tfx_bridge.compat.imports import require_extra
from tfx_bridge.data.text_file import decode
from tfx_bridge.errors import BridgeError, positive_integer
from tfx_bridge.pipelines.cli import label_flags
from tfx_bridge.pipelines.cli.glob_safe_paths import without_glob_characters
from tfx_bridge.pipelines.cli.local_path import local_path
from tfx_bridge.pipelines.cli.output.evaluation_summary import evaluation_text, summarize
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, as_json
from tfx_bridge.pipelines.cli.output.terminal import ExitCode, chatter_to
from tfx_bridge.storage import layout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="DIR", help="a SavedModel, or a Model artifact")
    examples = "files, folders or patterns (default: the eval split of --bundle)"
    add("--examples", nargs="+", metavar="PATH", help=examples)
    add("--output", default="evaluation-output", metavar="DIR", help="default: %(default)s")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--bundle", metavar="DIR", help="gives the label and the transform graph")
    source.add_argument("--transform-graph", metavar="DIR", help="for raw examples, vocabularies")
    add("--schema", metavar="PATH", help="a schema's text file or artifact, if there is no graph")
    side = "whether the examples are Transform's output, where nothing else shows it"
    add("--transformed", action=argparse.BooleanOptionalAction, help=side)
    add("--baseline", metavar="DIR", help="a model to compare with")
    add("--signature", metavar="NAME", help="the models' signature to call")
    inputs = "feed a signature's input from a feature of another name; may be repeated"
    add("--input", type=_pair, action="append", default=[], metavar="NAME=FEATURE", help=inputs)
    slices = "also report on each value of a feature, or of a cross; may be repeated"
    add("--slice", action="append", default=[], metavar="KEY[,KEY]", help=slices)
    config = "a TFMA EvalConfig, as text or JSON; exits with 3 if a threshold fails"
    add("--eval-config", type=local_path, metavar="FILE", help=config)
    gate = "with interval, a threshold holds only if its whole 95%% interval does"
    add("--thresholds-on", choices=["value", "interval"], default="value", help=gate)
    related = "give intervals, with the rows that share a value of this feature resampled together"
    add("--interval-key", metavar="KEY", help=related)
    worst = "copy the N worst rows into the report"
    add("--worst-examples", type=int, default=0, metavar="N", help=worst)
    add("--max-batch-bytes", type=int, metavar="N", help="the budget for one batch of any layer")
    whole = "call the model as it is, even where its last layer could be applied in tiles"
    add("--no-cut-last-layer", dest="cut_last_layer", action="store_false", help=whole)
    add_json_flag(parser)
    label_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    require_extra("tfx", "tfx-bridge evaluate")
    with chatter_to(None) as terminal, layout.new_evaluation(args.output):
        # All that can be refused without TensorFlow, which takes a while to load.
        _check_paths(args)
        labels, examples, graph = _inputs(args)
        config_text, notes = decode(args.eval_config) if args.eval_config else (None, [])
        schema_path = args.schema and layout.schema_file(storage.location(args.schema))
        schema_text = None
        if schema_path and not storage.is_remote(schema_path):
            schema_text, more = decode(Path(schema_path))
            notes += more
        for note in notes:
            terminal.say(f"Note: {note}")
        with terminal.step("Loading TFX"):
            from tfx_bridge.evaluation.standalone import evaluate_saved_model, parse_schema
        limits = {"max_batch_bytes": args.max_batch_bytes} if args.max_batch_bytes else {}
        config = _eval_config(args, config_text, labels)
        schema = schema_path if schema_text is None else parse_schema(schema_text, schema_path)
        if not storage.is_remote(args.output):
            Path(args.output).mkdir(parents=True, exist_ok=True)
        with terminal.step("Evaluating"), terminal.showing("tfx_bridge.evaluation"):
            evaluate_saved_model(
                args.model,
                examples,
                labels,
                _loadable(args.output),
                eval_config=config,
                transform_graph=graph,
                baseline_model=args.baseline,
                schema=schema,
                bundle=args.bundle,
                are_transformed=args.transformed,
                input_features=dict(args.input),
                cut_last_layer=args.cut_last_layer,
                thresholds_on=args.thresholds_on,
                interval_key=args.interval_key,
                worst_examples=args.worst_examples,
                **limits,
            )
        summary = summarize(args.output)
    print(as_json(summary) if args.json else evaluation_text(summary))
    return ExitCode.NOT_BLESSED if summary["blessed"] is False else ExitCode.SUCCESS


def _pair(text: str) -> tuple[str, str]:
    name, _, feature = text.partition("=")
    if not (name and feature):
        raise argparse.ArgumentTypeError(f"write it as NAME=FEATURE, not {text!r}")
    return name, feature


def _check_paths(args: argparse.Namespace) -> None:
    """Refuses what is missing, and changes `args` to paths that TensorFlow can load from."""
    for name in ("model", "baseline", "bundle", "transform_graph"):
        if (path := getattr(args, name)) and not storage.exists(storage.location(path)):
            raise BridgeError(f"{path} does not exist. Check --{name.replace('_', '-')}.")
        setattr(args, name, path and _loadable(path))
    output = storage.location(args.output)
    if storage.exists(output) and not storage.is_folder(output):
        raise BridgeError(f"--output names a folder, but {args.output} is a file.")


def _loadable(path: str) -> str:
    return path if storage.is_remote(path) else str(without_glob_characters(Path(path)))


def _inputs(args: argparse.Namespace) -> tuple[Sequence[Any], Sequence[str], str | None]:
    """Returns the label transforms, the examples and the transform graph."""
    from tfx_bridge.bundle import Bundle, load_model_record

    if args.max_batch_bytes is not None:
        positive_integer("--max-batch-bytes", args.max_batch_bytes)
    bundle = Bundle.load(args.bundle) if args.bundle else None
    source = bundle or load_model_record(args.model)
    label = label_flags.read(args)
    labels = [label] if label else source.label_transforms if source else ()
    if not labels:
        raise BridgeError(
            f"Nothing says what the label of {args.model} is. Add --label KEY or --bundle DIR."
        )
    examples = args.examples or (bundle and bundle.files("eval"))
    if not examples:
        raise BridgeError("There is nothing to score. Add --examples PATH or --bundle DIR.")
    graph = args.transform_graph or (source.transform_graph_uri if source else None)
    return labels, examples, graph


def _eval_config(args: argparse.Namespace, text: str | None, labels: Sequence[Any]) -> Any:
    from google.protobuf import json_format, text_format

    from tfx_bridge.compat.analysis import config_pb2
    from tfx_bridge.evaluation.standalone import default_eval_config

    if text is None:
        config = default_eval_config(labels)
    else:
        parser: Any = json_format if text.lstrip().startswith("{") else text_format
        try:
            config = parser.Parse(text, config_pb2.EvalConfig())
        except parser.ParseError as error:
            problem = str(error).partition("\n")[0]
            raise BridgeError(f"{args.eval_config} is not an EvalConfig: {problem}") from None
    if args.slice and not config.slicing_specs:
        config.slicing_specs.add()
    for cross in args.slice:
        config.slicing_specs.add(feature_keys=[key.strip() for key in cross.split(",")])
    if args.signature:
        for spec in config.model_specs or [config.model_specs.add()]:
            spec.signature_name = args.signature
    return config
