"""Describe a bundle, a saved dataset or an evaluation."""

import argparse
from typing import Any

from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.formatting import add_json_flag, as_json, as_table
from tfx_bridge.pipelines.cli.terminal import ExitCode, chatter_to

_CLASSES_SHOWN = 10
_SLICES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="the artifact's folder")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    with chatter_to(None):
        description, text = _describe(args.path)
    print(as_json(description) if args.json else text)
    return ExitCode.SUCCESS


def _describe(where: str) -> tuple[dict[str, Any], str]:
    from tfx_bridge.bundle import Bundle, layout, storage
    from tfx_bridge.data import manifest
    from tfx_bridge.pipelines.evaluation_summary import summarize
    from tfx_bridge.report.folder import METRICS_JSON, Folder

    path = storage.location(where)
    if not storage.exists(path):
        raise BridgeError(f"{where} does not exist. Check the path.")
    names = storage.names_in(path)
    if layout.MANIFEST in names:
        description = _bundle(Bundle.load(path))
        return description, _bundle_text(description)
    if names and manifest.is_saved(path):
        description = manifest.describe(path)
        return description, as_table(description.items())
    evaluation = Folder(path)
    if evaluation.has_tfma_output or METRICS_JSON in evaluation.names:
        description = summarize(path)
        return description, evaluation_text(description)
    raise BridgeError(
        f"{where} is not a bundle, a saved dataset or an evaluation. Give the folder of one such "
        "artifact: a demo's summary.json has the paths `bundle` and `evaluation`."
    )


def evaluation_text(summary: dict[str, Any]) -> str:
    """The text form of what `evaluation_summary.summarize` returns."""
    overall, baseline, slices = summary["metrics"], summary["baseline_metrics"], summary["slices"]
    models = {"value": overall} | ({"baseline": baseline} if baseline else {})
    rows = [[name, *(_number(name, model) for model in models.values())] for name in overall]
    parts = [as_table([["metric", *models], *rows])]
    if slices:
        names = list(dict.fromkeys(name for numbers in slices.values() for name in numbers))
        rows = [
            [title, *(_number(name, numbers) for name in names)]
            for title, numbers in list(slices.items())[:_SLICES_SHOWN]
        ]
        parts.append(as_table([["slice", *names], *rows]) + _and_more(len(slices) - _SLICES_SHOWN))
    verdict = {True: "blessed", False: "NOT blessed", None: "none"}[summary["blessed"]]
    facts = [
        ["verdict", f"{verdict}. {summary['reason']}"],
        *(["note", note] for note in summary["notes"]),
        ["report", summary["report"]],
    ]
    return "\n\n".join([*parts, as_table(facts)])


def _number(name: str, numbers: dict[str, float]) -> float | None:
    """TFMA stores counts as floats."""
    value = numbers.get(name)
    is_count = value is not None and name.endswith("count") and value.is_integer()
    return int(numbers[name]) if is_count else value


def _and_more(left_out: int) -> str:
    return f"\n  and {left_out:,} more, which --json has" if left_out > 0 else ""


def _bundle(bundle: Any) -> dict[str, Any]:
    bundle.check_files()
    several = len(bundle.label_transforms) > 1
    return {
        "kind": "bundle",
        "uri": bundle.uri,
        "transform_graph": bundle.transform_graph_uri,
        "examples": bundle.examples_uris,
        "rows": {split: bundle.num_examples(split) for split in bundle.splits},
        "labels": [
            _label(bundle.for_output(label.output_name) if several else bundle)
            for label in bundle.label_transforms
        ],
        "checks": [check._asdict() for check in bundle.checks],
    }


def _label(bundle: Any) -> dict[str, Any]:
    description = {
        **bundle.label_transform.arguments(),
        "positions": {split: bundle.num_positions(split) for split in bundle.splits},
        "unknown": {split: bundle.num_unknown(split) for split in bundle.splits},
    }
    if bundle.has_classes:
        description["class_names"] = bundle.class_names
        description["counts"] = {s: bundle.label_counts(s).tolist() for s in bundle.splits}
    return description


def _bundle_text(bundle: dict[str, Any]) -> str:
    paths = [
        ["bundle", bundle["uri"]],
        ["transform graph", bundle["transform_graph"]],
        *(["examples", uri] for uri in bundle["examples"]),
    ]
    checks = [[check["name"], check["made"], check["detail"]] for check in bundle["checks"]]
    return "\n\n".join(
        [
            as_table(paths),
            as_table([["split", "rows"], *bundle["rows"].items()]),
            *map(_label_text, bundle["labels"]),
            as_table([["check", "made", ""], *checks]),
        ]
    )


def _label_text(label: dict[str, Any]) -> str:
    names, counts = label.get("class_names", []), list(label.get("counts", {}).values())
    commonest = sorted(range(len(names)), key=lambda id_: -sum(split[id_] for split in counts))
    title = f"label {label['key']} ({label['encoding']}"
    rows = [
        [f"{title}, {len(names):,} classes)" if names else f"{title})", *label["positions"]],
        ["positions that count", *label["positions"].values()],
    ]
    if any(label["unknown"].values()):
        rows.append(["unknown, skipped", *label["unknown"].values()])
    rows += [[f"  {names[i]}", *(split[i] for split in counts)] for i in commonest[:_CLASSES_SHOWN]]
    return as_table(rows) + _and_more(len(names) - _CLASSES_SHOWN)
