"""What the charts are drawn from: details.json, else TFMA's plots of confusion matrices."""

from typing import Any

from tfx_bridge.report.folder import strict
from tfx_bridge.report.reading.tfma_values import optional
from tfx_bridge.storage.formats import Json


def read_charts(details: list[Json], plots: Any) -> list[Json]:
    charts: dict[tuple[str, str, int | None], Json] = {
        (each["model"], each["output"], None): each for each in details
    }
    for pair in plots.plot_keys_and_values if plots else ():
        key, matrices = pair.key, pair.value.confusion_matrix_at_thresholds.matrices
        head = key.model_name, key.output_name, optional(key.sub_key, "class_id")
        is_cut = key.sub_key.HasField("k") or key.sub_key.HasField("top_k")
        if matrices and not is_cut and head not in charts:
            curves = _curves(sorted(matrices, key=lambda each: each.threshold))
            charts[head] = dict(zip(("model", "output", "class_id"), head, strict=True)) | curves
    return list(charts.values())


def _curves(matrices: list[Any]) -> Json:
    first = matrices[0]
    totals = {
        "positives": first.true_positives + first.false_negatives,
        "negatives": first.false_positives + first.true_negatives,
    }
    columns = {
        "thresholds": [round(each.threshold, 9) for each in matrices],
        "true_positives": [each.true_positives for each in matrices],
        "false_positives": [each.false_positives for each in matrices],
    }
    curves = {"positive_class": None, **totals, **columns}
    return {"curves": curves} if strict(curves) == curves else {}
