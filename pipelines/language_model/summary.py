"""The language model's figures, for summary.json and for the table at the end of the demo."""

from typing import Any

from tfx_bridge.pipelines.language_model.data import Corpus, unigram_perplexity
from tfx_bridge.pipelines.local_run import Outcome


def figures(corpus: Corpus, outcome: Outcome) -> dict[str, Any]:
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


def table(summary: dict[str, Any]) -> list[list[Any]]:
    models = {"this model": "", "unigram model": "unigram_", "baseline": "baseline_"}
    return [
        [f"{summary['eval_tokens']:,} eval tokens", "perplexity", "accuracy"],
        *(
            [name, summary[f"{prefix}perplexity"], summary[f"{prefix}accuracy"]]
            for name, prefix in models.items()
            if summary[f"{prefix}perplexity"] is not None
        ),
    ]
