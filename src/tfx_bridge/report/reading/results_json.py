"""Puts the content of results.json together."""

from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.report.folder import Folder
from tfx_bridge.report.reading import tfma_files
from tfx_bridge.report.reading.charts import read_charts
from tfx_bridge.report.reading.decline import decline
from tfx_bridge.report.reading.label_results import read_labels
from tfx_bridge.report.reading.slices import Slices
from tfx_bridge.report.reading.tfma_values import slice_of
from tfx_bridge.report.reading.verdict import read_verdict
from tfx_bridge.report.results import Results
from tfx_bridge.storage.formats import DETAILS, RESULTS, Json

# TFMA's name for a baseline that the EvalConfig does not name.
_DEFAULT_BASELINE = "baseline"


def read_content(folder: Folder) -> Json:
    details: Json = {"rows": None, "notes": [], "labels": []}
    if DETAILS.name in folder.names:
        details = DETAILS.read(folder.uri)
    run = tfma_files.eval_run(folder)
    metrics = tfma_files.messages(folder, "metrics", tfma.MetricsForSlice)
    slices = Slices(metrics, details.get("slice_rows", {}))
    validation = next(tfma_files.messages(folder, "validations", tfma.ValidationResult), None)
    all_plots = tfma_files.messages(folder, "plots", tfma.PlotsForSlice)
    plots = next((each for each in all_plots if slice_of(each) == ({}, None)), None)
    overall = next((r.values for r in slices.records if not r.features and r.versus is None), {})

    models = list(dict.fromkeys(key.model for key in slices.keys)) or sorted(run.model_locations)
    baseline = _baseline(models, run.eval_config, slices)
    content: Json = {
        "version": RESULTS.version,
        "verdict": read_verdict(validation, run.eval_config, details, slices, baseline),
        "thresholds_on": details.get("thresholds_on", "value"),
        "notes": details["notes"],
        "run": details.get("run"),
        "engine": details.get("engine"),
        "rows": details["rows"],
        "data_location": _known(run.data_location),
        "models": [
            {"name": name, "is_baseline": name == baseline, "location": _location(run, name)}
            for name in sorted(models, key=lambda name: (name == baseline, name))
        ],
        "slices": slices.as_json(),
        "labels": read_labels(details, overall, plots, baseline),
        "charts": read_charts(details.get("charts", []), plots),
        "declared": details.get("declared", {}),
        **{name: details.get(name, []) for name in ("drift", "losses", "history", "weak_slices")},
        "other_outputs": _other_outputs(folder),
        "source_digest": folder.digest(),
    }
    if sentences := decline(Results(content)):
        verdict = content["verdict"]
        verdict |= {"decline": sentences, "reason": f"{verdict['reason']} {sentences}"}
    return content


def _other_outputs(folder: Folder) -> list[str]:
    """TFMA writes these files even if they have nothing to say."""
    plots = tfma_files.messages(folder, "plots", tfma.PlotsForSlice)
    attributions = tfma_files.messages(folder, "attributions", tfma.AttributionsForSlice)
    found = {
        "plots": any(each.plot_keys_and_values for each in plots),
        "attributions": any(each.attributions_keys_and_values for each in attributions),
    }
    return [name for name, is_found in found.items() if is_found]


def _baseline(models: list[str], eval_config: Any, slices: Slices) -> str | None:
    if len(models) < 2:
        return None
    named = [spec.name for spec in eval_config.model_specs if spec.is_baseline]
    compared = {key.model for record in slices.records for key in record.changes}
    uncompared = [name for name in models if name and name not in compared] if compared else []
    default = [_DEFAULT_BASELINE] if len(eval_config.model_specs) < 2 else []
    return next((name for name in (*named, *default, *uncompared) if name in models), None)


def _location(run: Any, model: str) -> str | None:
    locations = dict(run.model_locations)
    only = next(iter(locations.values())) if len(locations) == 1 else ""
    return _known(locations.get(model, only))


def _known(location: str) -> str | None:
    """TFMA writes a placeholder such as `<unknown>` where it has no path."""
    return None if not location or location.startswith("<") else location
