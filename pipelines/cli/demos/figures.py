"""Each demo's figures, for summary.json and for the table at the end of its run."""

from typing import Any

from tfx_bridge.pipelines.classifier.data import LabelledRows
from tfx_bridge.pipelines.cli.demos.local_run import Outcome
from tfx_bridge.pipelines.language_model.data import Corpus, unigram_perplexity


def figures(data: Corpus | LabelledRows, outcome: Outcome) -> dict[str, Any]:
    return _of_corpus(data, outcome) if isinstance(data, Corpus) else _of_rows(data, outcome)


def table(data: Corpus | LabelledRows, summary: dict[str, Any]) -> list[list[Any]]:
    unit, score, title, bar = ("tokens", "perplexity", "perplexity", "unigram model")
    if not isinstance(data, Corpus):
        unit, score, title, bar = ("rows", "macro_f1", "macro F1", "majority class")
    models = {"this model": "", bar: f"{bar.split()[0]}_", "baseline": "baseline_"}
    rows = [[name, summary[p + score], summary[p + "accuracy"]] for name, p in models.items()]
    heading = [f"{summary[f'eval_{unit}']:,} eval {unit}", title, "accuracy"]
    return [heading, *(row for row in rows if row[1] is not None)]


def _of_corpus(corpus: Corpus, outcome: Outcome) -> dict[str, Any]:
    train, held_out = (outcome.bundle.label_counts(split).tolist() for split in ("train", "eval"))
    if sum(held_out) != outcome.metrics["token_count"]:
        raise RuntimeError(
            f"The Evaluator scored {outcome.metrics['token_count']:.0f} tokens, "
            f"but the bundle counts {sum(held_out)}."
        )
    return {
        "perplexity": outcome.metrics["perplexity"],
        "unigram_perplexity": unigram_perplexity(train, held_out),
        "baseline_perplexity": outcome.baseline_metrics.get("perplexity"),
        "accuracy": outcome.metrics["categorical_accuracy"],
        "baseline_accuracy": outcome.baseline_metrics.get("categorical_accuracy"),
        "unigram_accuracy": held_out[train.index(max(train))] / sum(held_out),
        "classes": outcome.bundle.num_classes,
        "train_tokens": sum(train),
        "eval_tokens": sum(held_out),
    }


def _of_rows(rows: LabelledRows, outcome: Outcome) -> dict[str, Any]:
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
