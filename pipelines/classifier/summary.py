"""The classifier's figures, for summary.json and for the table at the end of the demo."""

from typing import Any

from tfx_bridge.pipelines.classifier.data import LabelledRows
from tfx_bridge.pipelines.local_run import Outcome


def figures(rows: LabelledRows, outcome: Outcome) -> dict[str, Any]:
    bundle = outcome.bundle
    majority_accuracy, majority_macro_f1 = rows.majority_scores()
    return {
        "macro_f1": outcome.metrics["macro_f1"],
        "majority_macro_f1": majority_macro_f1,
        "baseline_macro_f1": outcome.baseline_metrics.get("macro_f1"),
        "accuracy": outcome.metrics["categorical_accuracy"],
        "majority_accuracy": majority_accuracy,
        "baseline_accuracy": outcome.baseline_metrics.get("categorical_accuracy"),
        "classes": bundle.num_classes,
        "class_weights": dict(
            zip(bundle.class_names, bundle.class_weights().tolist(), strict=True)
        ),
        "hyperparameters": {
            name: outcome.model_properties[name] for name in ("units", "dropout", "learning_rate")
        },
        "features": dict(rows.features),
        "train_rows": bundle.num_examples("train"),
        "eval_rows": bundle.num_examples("eval"),
    }


def table(summary: dict[str, Any]) -> list[list[Any]]:
    models = {"this model": "", "majority class": "majority_", "baseline": "baseline_"}
    return [
        [f"{summary['eval_rows']:,} eval rows", "macro F1", "accuracy"],
        *(
            [name, summary[f"{prefix}macro_f1"], summary[f"{prefix}accuracy"]]
            for name, prefix in models.items()
            if summary[f"{prefix}macro_f1"] is not None
        ),
    ]
