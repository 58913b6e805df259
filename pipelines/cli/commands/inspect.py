"""Describe a bundle, a saved dataset or an evaluation."""

import argparse
from typing import Any

from tfx_bridge import storage
from tfx_bridge.data import manifest
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.output.evaluation_summary import evaluation_text, summarize
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, and_more, as_json, as_table
from tfx_bridge.pipelines.cli.output.terminal import ExitCode, chatter_to
from tfx_bridge.report.folder import Folder
from tfx_bridge.storage.formats import BUNDLE

_CLASSES_SHOWN = 10
# With more ids than this beyond the vocabulary, only the classes that occur are listed.
_MOST_IDS_LISTED = 2**18


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="the artifact's folder")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    with chatter_to(None):
        description, text = _describe(args.path)
    print(as_json(description) if args.json else text)
    return ExitCode.SUCCESS


def _describe(where: str) -> tuple[dict[str, Any], str]:
    from tfx_bridge.bundle import Bundle

    path = storage.location(where)
    if not storage.exists(path):
        raise BridgeError(f"{where} does not exist. Check the path.")
    names = storage.names_in(path)
    if BUNDLE.name in names:
        description = _bundle(Bundle.load(path))
        return description, _bundle_text(description)
    if names and manifest.is_saved(path):
        description = manifest.describe(path)
        return description, as_table(description.items())
    evaluation = Folder(path)
    if evaluation.has_tfma_output or evaluation.results:
        description = summarize(path)
        return description, evaluation_text(description)
    raise BridgeError(
        f"{where} is not a bundle, a saved dataset or an evaluation. Give the folder of one such "
        "artifact: a demo's summary.json has the paths `bundle` and `evaluation`."
    )


def _bundle(bundle: Any) -> dict[str, Any]:
    bundle.check_files()
    return {
        "kind": "bundle",
        "uri": bundle.uri,
        "transform_graph": bundle.transform_graph_uri,
        "examples": bundle.examples_uris,
        "rows": {split: bundle.num_examples(split) for split in bundle.splits},
        "labels": list(map(_label, bundle.by_output())),
        "checks": [check._asdict() for check in bundle.checks],
    }


def _label(bundle: Any) -> dict[str, Any]:
    label = bundle.label_transform
    description = {
        **label.arguments(),
        "positions": {split: bundle.num_positions(split) for split in bundle.splits},
        "unknown": {split: bundle.num_unknown(split) for split in bundle.splits},
        "unlabelled": {split: bundle.num_unlabelled(split) for split in bundle.splits},
    }
    if bundle.has_classes:
        ids, counts = bundle.occurring_classes()
        if bundle.num_classes - len(label.tokens) > _MOST_IDS_LISTED:
            description["class_ids"] = ids.tolist()
            names = label.names_of(ids.tolist())
        else:
            names, counts = bundle.class_names, list(map(bundle.label_counts, bundle.splits))
        description["num_classes"], description["class_names"] = bundle.num_classes, names
        description["counts"] = {
            s: each.tolist() for s, each in zip(bundle.splits, counts, strict=True)
        }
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
    depth, shown = label.get("num_classes", 0), commonest[:_CLASSES_SHOWN]
    title = f"label {label['key']} ({label['encoding']}"
    rows = [
        [f"{title}, {depth:,} classes)" if depth else f"{title})", *label["positions"]],
        ["positions that count", *label["positions"].values()],
    ]
    if any(label["unknown"].values()):
        rows.append(["unknown, skipped", *label["unknown"].values()])
    if any(label["unlabelled"].values()):
        rows.append(["rows without a label", *label["unlabelled"].values()])
    rows += [[f"  {names[i]}", *(split[i] for split in counts)] for i in shown]
    return as_table(rows) + and_more(depth - len(shown))
