"""Entity F1 beside seqeval, and ranked ids beside the table of `benchmarks.evaluator`."""

import argparse
import functools
import json
import statistics
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import evaluator_cases as cases, evaluator_workloads as workloads
from benchmarks.harness import Measurement, measure, print_table

TYPES = ("PER", "LOC", "ORG", "MISC")
TAGS = ["O", *(f"{prefix}-{name}" for name in TYPES for prefix in "BI")]
LENGTH, RETURNED = 32, 100
# The catalogue's size, and whether its items are strings.
CATALOGUES = ((10_000, False), (10_000_000, False), (10_000_000, True))
RANKING = {
    "TopKCategoricalAccuracy": {"k": 10},
    "MeanReciprocalRank": {},
    "RecallAtK": {"top_k": 100},
    "NDCG": {"top_k": 10},
}


def sentences(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Gold tags with about four entities a row, and a prediction that changes one tag in twenty."""
    random = np.random.default_rng(0)
    gold = np.zeros((rows, LENGTH), int)
    for at in range(LENGTH):
        before, draw = gold[:, at - 1], random.random(rows)
        begins = (1 + 2 * random.integers(len(TYPES), size=rows)) * (draw > 0.87)
        gold[:, at] = np.where((before > 0) & (draw < 0.45), before + before % 2, begins)
    noise = random.integers(len(TAGS), size=gold.shape)
    return gold, np.where(random.random(gold.shape) < 0.05, noise, gold)


def make_tagger(folder: str, size: int) -> Callable[[], None]:
    """The model looks each word up in a table, and gives the tag's scores or its id."""
    import tensorflow as tf

    def scores(examples: Any) -> Any:
        spec = {"words": tf.io.FixedLenFeature([LENGTH], tf.int64)}
        return tf.gather(table, tf.io.parse_example(examples, spec)["words"])

    table = tf.nn.softmax(4 * tf.eye(len(TAGS)))
    _save(folder, serving_default=scores, ids=lambda rows: tf.argmax(scores(rows), axis=-1))
    gold, guess = sentences(size)
    columns = {"label": gold, "words": guess, "group": np.arange(size)[:, None] % 5}
    return lambda: workloads.write_rows(folder, size, columns)


def entity_f1(folder: str, size: int, prediction: str) -> Callable[[], Any]:
    label = {"class_names": TAGS, "ignore_id": -100, "prediction": prediction}
    signature = "ids" if prediction == "ids" else ""
    return _ours(folder, size, {"EntityF1": {}}, label, signature)


def seqeval(size: int) -> Callable[[], float]:
    """Only the call: the tags are already lists of strings in memory."""
    from seqeval.metrics import f1_score

    gold, guess = (np.array(TAGS)[each].tolist() for each in sentences(size))
    return lambda: float(f1_score(gold, guess))


def make_retriever(folder: str, size: int, catalogue: int, as_text: bool) -> Callable[[], None]:
    """The model computes its list from the user, so that the catalogue is in no one's memory."""
    import tensorflow as tf

    def ranked(user: Any, places: Any) -> Any:
        return (user * 7919 + places * 104_729) % catalogue

    def ids(examples: Any) -> Any:
        user = tf.io.parse_example(examples, {"user": tf.io.FixedLenFeature([1], tf.int64)})["user"]
        items = ranked(user, tf.range(RETURNED, dtype=tf.int64))
        return tf.strings.as_string(items) if as_text else items

    _save(folder, serving_default=ids)
    random, user = np.random.default_rng(0), np.arange(size)[:, None]
    label = ranked(user, random.integers(2 * RETURNED, size=(size, 3)))
    label = label.astype(bytes) if as_text else label
    return lambda: workloads.write_rows(
        folder, size, {"user": user, "label": label, "group": user % 5}
    )


def ranked_ids(folder: str, size: int) -> Callable[[], Any]:
    return _ours(folder, size, RANKING, {"prediction": "ranked_ids", "ignore_id": -1}, "")


def _save(folder: str, **functions: Callable[[Any], Any]) -> None:
    import tensorflow as tf

    spec = [tf.TensorSpec([None], tf.string, "examples")]
    signatures = {name: tf.function(each, spec) for name, each in functions.items()}
    tf.saved_model.save(tf.Module(), f"{folder}/model/Format-Serving", signatures)


def _ours(
    folder: str, size: int, metrics: dict[str, Any], label: dict[str, Any], signature: str
) -> Callable[[], Any]:
    from tfx_bridge.executors.evaluator import Executor
    from tfx_bridge.labels import LabelTransform, labels_to_json

    named = [{"class_name": name, "config": json.dumps(each)} for name, each in metrics.items()]
    config = {
        "model_specs": [{"signature_name": signature}],
        "metrics_specs": [{"metrics": named}],
        "slicing_specs": [{}, {"feature_keys": ["group"]}],
    }
    properties = {"label_transform": labels_to_json([LabelTransform("label", **label)])}
    return cases.whole_executor(Executor, folder, size, config, properties)


def _compare(runs: dict[str, Callable[[], Measurement]]) -> dict[str, Any]:
    """Prints medians of three rounds, each as a ratio to the first case. Returns the results."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(3)]
    peer = next(iter(runs))
    rows = [
        [
            name,
            statistics.median(each[name].seconds for each in rounds),
            statistics.median(each[name].seconds / each[peer].seconds for each in rounds),
            statistics.median(each[name].peak_gib for each in rounds),
        ]
        for name in runs
    ]
    print_table(["Case", "Seconds", "x the first", "Peak GiB"], rows)
    return {name: each.result for name, each in rounds[0].items()}


def tagging(folder: str, size: int) -> None:
    measure(make_tagger, folder=folder, size=size)
    results = _compare(
        {
            "seqeval's f1_score alone": lambda: measure(seqeval, size=size),
            "Ours, ids": lambda: measure(entity_f1, folder=folder, size=size, prediction="ids"),
            "Ours, scores": lambda: measure(
                entity_f1, folder=folder, size=size, prediction="scores"
            ),
        }
    )
    expected, *ours = results.values()
    np.testing.assert_allclose([each["Overall"][0] for each in ours], expected, 1e-9)
    print(f"All give an entity F1 of {expected:.4f}.\n")


def retrieval(folder: str, size: int) -> None:
    measure(workloads.make_table, folder=f"{folder}/table", sizes=[size])
    runs = {"The table": lambda: measure(cases.ours, folder=f"{folder}/table", size=size)}
    for items, as_text in CATALOGUES:
        own = {"folder": f"{folder}/{items}-{as_text}", "size": size}
        measure(make_retriever, **own, catalogue=items, as_text=as_text)
        name = f"Ranked {'strings' if as_text else 'ids'}, {items:,} items"
        runs[name] = functools.partial(measure, ranked_ids, **own)
    _, *ours = _compare(runs).values()
    # Half of the true items were placed past the end of the list.
    np.testing.assert_allclose([each["Overall"][2] for each in ours], 0.5, atol=2 / size**0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["tagging", "retrieval"])
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    for work in (tagging, retrieval):
        if options.only in (None, work.__name__):
            with tempfile.TemporaryDirectory() as folder:
                work(folder, options.rows)


if __name__ == "__main__":
    main()
