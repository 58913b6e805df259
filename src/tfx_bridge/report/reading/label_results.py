"""What is known of each model's label: from details.json, else from TFMA's metrics and plots."""

import math
from typing import Any

import numpy as np

from tfx_bridge.metrics.by_class import ConfusionTable, PerClassTable, class_totals
from tfx_bridge.report.folder import strict
from tfx_bridge.report.reading.tfma_values import Key, class_matrices
from tfx_bridge.storage.formats import Json

_CALIBRATION_BINS = 10
_MOST_PAIRS = 20
_FIELDS = (
    *("key", "encoding", "scores", "num_classes"),
    *("positions", "counted", "masked", "skipped", "unlabelled"),
    *("per_class", "top_confusions", "calibration"),
)


def read_labels(
    details: Json, overall: dict[Key, Json], plots: Any, baseline: str | None
) -> list[Json]:
    labels: dict[tuple[str, str], Json] = {}

    def offer(model: str, output: str, fields: Json) -> None:
        blank = {"model": model, "is_baseline": model == baseline, "output": output}
        label = labels.setdefault((model, output), blank | dict.fromkeys(_FIELDS))
        label.update({name: value for name, value in fields.items() if label.get(name) is None})

    for detail in details["labels"]:
        offer(detail["model"], detail["output"], strict(detail))
    for chart in (each for each in details.get("charts", ()) if "calibration" in each):
        label = labels.get((chart["model"], chart["output"]), {})
        # Of a yes or a no, the probability of the yes says more than that of the likelier answer.
        if label and (label["encoding"] == "identity" or not label["calibration"]):
            label["calibration"] = strict(chart["calibration"])
    for key, entry in overall.items():
        if entry.get("kind") == "per_class":
            offer(key.model, key.output, {"per_class": entry["data"]})
        elif entry.get("kind") == "confusions":
            offer(key.model, key.output, {"top_confusions": entry["data"]})
        elif entry.get("kind") == "class_matrices":
            offer(key.model, key.output, _from_matrices(entry["data"]))
    for pair in plots.plot_keys_and_values if plots else ():
        head, plot = (pair.key.model_name, pair.key.output_name), pair.value
        if pair.key.sub_key.ByteSize():
            continue
        if matrices := class_matrices(plot.multi_class_confusion_matrix_at_thresholds):
            offer(*head, _from_matrices(strict(matrices)))
        if bins := _calibration(plot.calibration_histogram_buckets.buckets):
            offer(*head, {"calibration": bins})
    return list(labels.values())


def _from_matrices(matrices: list[Json]) -> Json:
    """Only the matrix at threshold 0 has a prediction for every row."""
    entries: list[Json] = next(
        (matrix["entries"] for matrix in matrices if matrix["threshold"] == 0), []
    )
    cells = [(e["actual"], e["predicted"], e["count"]) for e in entries if (e["count"] or 0) > 0]
    if not cells:
        return {}
    actual, predicted, counts = map(np.array, zip(*cells, strict=True))
    totals = class_totals(actual, counts, actual == predicted, predicted, counts)
    wrong = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
    return {
        "per_class": PerClassTable(totals.compact()).named(()),
        "top_confusions": ConfusionTable(wrong[:_MOST_PAIRS], undercount=0.0).named(()),
    }


def _calibration(buckets: Any) -> list[Json]:
    """Merges the buckets of TFMA's `CalibrationPlot`, if they are of probabilities."""
    sums = [[0.0, 0.0, 0.0] for _ in range(_CALIBRATION_BINS)]
    for bucket in buckets:
        if (weight := bucket.num_weighted_examples.value) > 0:
            score, hits = bucket.total_weighted_refined_prediction, bucket.total_weighted_label
            if not (0 <= score.value / weight <= 1 and 0 <= hits.value / weight <= 1):
                return []
            index = math.floor(score.value / weight * _CALIBRATION_BINS + 1e-6)
            total = sums[min(index, _CALIBRATION_BINS - 1)]
            total[:] = total[0] + weight, total[1] + score.value, total[2] + hits.value
    return [
        {
            "lower": index / _CALIBRATION_BINS,
            "upper": (index + 1) / _CALIBRATION_BINS,
            "weight": weight,
            "confidence": score / weight,
            "accuracy": hits / weight,
        }
        for index, (weight, score, hits) in enumerate(sums)
        if weight
    ]
