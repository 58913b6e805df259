"""Score a model, or its stored predictions, on CSV, Parquet or TFRecord files."""

import argparse
import contextlib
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
    add("--model", metavar="PATH", help="a SavedModel, a Model artifact or an .onnx file")
    examples = "files, folders or patterns (default: the eval split of --bundle)"
    add("--examples", nargs="+", metavar="PATH", help=examples)
    add("--output", default="evaluation-output", metavar="DIR", help="default: %(default)s")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--bundle", metavar="DIR", help="gives the label and the transform graph")
    source.add_argument("--transform-graph", metavar="DIR", help="for raw examples, vocabularies")
    add("--schema", metavar="PATH", help="a schema's text file or artifact, if there is no graph")
    side = "whether the examples are Transform's output, where nothing else shows it"
    add("--transformed", action=argparse.BooleanOptionalAction, help=side)
    add("--decimal", choices=["point", "comma"], help="the decimal mark of CSV files")
    baseline = parser.add_mutually_exclusive_group().add_argument
    baseline("--baseline", metavar="PATH", help="a model to compare with")
    baseline("--baseline-prediction", metavar="COLUMN", help="stored predictions to compare with")
    add("--weight", metavar="KEY", help="the feature that holds each row's weight")
    ops = "import a module that registers a SavedModel's ops; may be repeated"
    add("--custom-ops", action="append", default=[], metavar="MODULE", help=ops)
    add("--signature", metavar="NAME", help="the models' signature to call")
    inputs = "feed a model's input from another feature, or from a list of them; may be repeated"
    add("--input", type=_pair, action="append", default=[], metavar="NAME=FEATURE", help=inputs)
    slices = "also report on each value of a feature, or of a cross; may be repeated"
    add("--slice", action="append", default=[], metavar="KEY[,KEY]", help=slices)
    ranges = "slice a number into N quantiles, or at edges, as in age=[40,60]; may be repeated"
    add("--buckets", type=_buckets, action="append", default=[], metavar="KEY=N", help=ranges)
    search = "search for slices where the model is weak or has regressed (default: yes)"
    add("--find-slices", action=argparse.BooleanOptionalAction, default=True, help=search)
    config = "a TFMA EvalConfig, as text or JSON; exits with 3 if a threshold fails"
    add("--eval-config", type=local_path, metavar="FILE", help=config)
    gate = "with interval, a threshold holds only if its whole 95%% interval does"
    add("--thresholds-on", choices=["value", "interval"], default="value", help=gate)
    related = "give intervals, with the rows that share a value of this feature resampled together"
    add("--interval-key", metavar="KEY", help=related)
    drift = "fail if a feature has drifted further than this, from 0 to 1; may be repeated"
    add("--max-drift", type=_limit, action="append", default=[], metavar="[FEATURE=]D", help=drift)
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
        flags, max_drift = label_flags.read(args), _max_drift(dict(args.max_drift))
        label, examples, graph = _inputs(args, flags)
        config_text, notes = decode(args.eval_config) if args.eval_config else (None, [])
        schema_path = args.schema and layout.schema_file(storage.location(args.schema))
        schema_text = None
        if schema_path and not storage.is_remote(schema_path):
            schema_text, more = decode(Path(schema_path))
            notes += more
        for note in notes:
            terminal.say(f"Note: {note}")
        with terminal.step("Loading TFX"):
            from tfx_bridge.evaluation.standalone import evaluate, parse_config, parse_schema
        config = parse_config(config_text, str(args.eval_config))
        for spec in (config.model_specs or [config.model_specs.add()]) if args.signature else ():
            spec.signature_name = args.signature
        schema = schema_path if schema_text is None else parse_schema(schema_text, schema_path)
        if not storage.is_remote(args.output):
            Path(args.output).mkdir(parents=True, exist_ok=True)
        with terminal.step("Evaluating"), terminal.showing("tfx_bridge.evaluation"):
            evaluate(
                examples,
                label,
                model=args.model,
                prediction=flags.prediction_column,
                baseline_model=args.baseline,
                baseline_prediction=args.baseline_prediction,
                slices=[[key.strip() for key in cross.split(",")] for cross in args.slice],
                eval_config=config,
                output=_loadable(args.output),
                weight=args.weight,
                transform_graph=graph,
                encoding=flags.text_encoding,
                decimal=args.decimal,
                custom_ops=args.custom_ops,
                schema=schema,
                bundle=args.bundle,
                are_transformed=args.transformed,
                input_features=dict(args.input),
                cut_last_layer=args.cut_last_layer,
                thresholds_on=args.thresholds_on,
                interval_key=args.interval_key,
                worst_examples=args.worst_examples,
                max_drift=max_drift,
                buckets=dict(args.buckets),
                find_slices=args.find_slices,
                max_batch_bytes=args.max_batch_bytes,
            )
        summary = summarize(args.output)
    print(as_json(summary) if args.json else evaluation_text(summary))
    return ExitCode.NOT_BLESSED if summary["blessed"] is False else ExitCode.SUCCESS


def _pair(text: str) -> tuple[str, str]:
    name, _, feature = text.partition("=")
    if not (name and feature):
        raise argparse.ArgumentTypeError(f"write it as NAME=FEATURE, not {text!r}")
    return name, feature


def _limit(text: str) -> tuple[str, float]:
    feature, _, distance = text.rpartition("=")
    try:
        return feature, float(distance)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as 0.2 or FEATURE=0.2, not {text!r}") from None


def _buckets(text: str) -> tuple[str, int | list[float]]:
    feature, _, given = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if feature and ("," in given or given.startswith("[")):
            return feature, [float(each) for each in given.strip("[], ").split(",")]
        if feature:
            return feature, int(given)
    raise argparse.ArgumentTypeError(f"write it as fare=10 or age=[40,60], not {text!r}")


def _max_drift(limits: dict[str, float]) -> float | dict[str, float] | None:
    if "" in limits and len(limits) > 1:
        raise BridgeError(
            "Give --max-drift one distance for all features, or one for each by name."
        )
    return limits.get("", limits or None)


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


def _inputs(
    args: argparse.Namespace, flags: label_flags.Flags
) -> tuple[Any, Sequence[str], str | None]:
    """Returns the label, the examples and the transform graph."""
    from tfx_bridge.bundle import Bundle, load_model_record

    if args.max_batch_bytes is not None:
        positive_integer("--max-batch-bytes", args.max_batch_bytes)
    if not (args.model or flags.prediction_column):
        raise BridgeError("There is nothing to evaluate. Add --model PATH or --prediction COLUMN.")
    bundle = Bundle.load(args.bundle) if args.bundle else None
    source = bundle or (load_model_record(args.model) if args.model else None)
    if not (label := flags.label or (source and source.label_transforms)):
        raise BridgeError(
            f"Nothing says what the label of {args.model or 'these predictions'} is. Add --label "
            "KEY or --bundle DIR."
        )
    examples = args.examples or (bundle and bundle.files("eval"))
    if not examples:
        raise BridgeError("There is nothing to score. Add --examples PATH or --bundle DIR.")
    graph = args.transform_graph or (source.transform_graph_uri if source else None)
    return label, examples, graph
