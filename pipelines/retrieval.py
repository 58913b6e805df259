"""A recommender in three KFP components, which pass four datasets and a tensor between them.

`python -m tfx_bridge.pipelines.retrieval --output FOLDER` runs it under `kfp.local`. It needs the
[kfp] extra, and for its last step [tfx]. KFP ships a component's source alone, so each imports what
it uses.
"""

import argparse
import json
import os
from typing import Any

from kfp import dsl


def prepare(
    num_users: int,
    ratings: dsl.Output[dsl.Dataset],
    movies: dsl.Output[dsl.Dataset],
    train: dsl.Output[dsl.Dataset],
    test: dsl.Output[dsl.Dataset],
    user_ids: dsl.Output[dsl.Artifact],
) -> None:
    """Makes up ratings, in which each user watches 12 of the 20 movies of one genre."""
    import numpy as np
    import tensorflow as tf

    from tfx_bridge.data import save_dataset, save_tensors

    random = np.random.default_rng(0)
    titles = np.array([[f"genre {g}, movie {m}" for m in range(20)] for g in range(10)])
    users = [f"user {number}" for number in range(num_users)]
    watched = [random.choice(titles[user % 10], 12, replace=False) for user in range(num_users)]
    rows = tf.data.Dataset.from_tensor_slices(
        {"user_id": np.repeat(users, 12), "movie_title": np.concatenate(watched)}
    )
    shuffled = rows.shuffle(len(rows), seed=0, reshuffle_each_iteration=False)

    save_dataset(rows, ratings)
    save_dataset(tf.data.Dataset.from_tensor_slices(titles.ravel()), movies)
    save_dataset(shuffled.skip(len(rows) // 5), train)
    save_dataset(shuffled.take(len(rows) // 5), test)
    save_tensors(tf.constant(users), user_ids)


def fit(
    ratings: dsl.Input[dsl.Dataset],
    movies: dsl.Input[dsl.Dataset],
    train: dsl.Input[dsl.Dataset],
    test: dsl.Input[dsl.Dataset],
    user_ids: dsl.Input[dsl.Artifact],
    model: dsl.Output[dsl.Model],
    metrics: dsl.Output[dsl.Metrics],
) -> dict:
    """Trains user and movie embeddings, and scores each user's top 20 on held-out ratings."""
    import tensorflow as tf

    from tfx_bridge.data import batch_by_key, load_dataset, load_tensors

    def row_numbers(names: tf.Tensor) -> tf.lookup.StaticHashTable:
        pairs = tf.lookup.KeyValueTensorInitializer(names, tf.range(len(names)))
        return tf.lookup.StaticHashTable(pairs, default_value=-1)

    users, titles = load_tensors(user_ids), tf.stack(list(load_dataset(movies)))
    random = tf.random.Generator.from_seed(0)
    towers = tf.Module()
    towers.user_rows, movie_rows = row_numbers(users), row_numbers(titles)
    towers.users = tf.Variable(random.normal([len(users), 16], stddev=0.05))
    towers.movies = tf.Variable(random.normal([len(titles), 16], stddev=0.05))

    def scores(user_id: tf.Tensor) -> tf.Tensor:
        queries = tf.gather(towers.users, towers.user_rows.lookup(user_id))
        return tf.matmul(queries, towers.movies, transpose_b=True)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)] * 2)
    def step(user_id: tf.Tensor, title: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                movie_rows.lookup(title), scores(user_id)
            )
        tables = [towers.users, towers.movies]
        for table, gradient in zip(tables, tape.gradient(losses, tables), strict=True):
            table.assign_sub(0.1 * tf.convert_to_tensor(gradient))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def recommend(user_id: tf.Tensor) -> tf.Tensor:
        return tf.gather(titles, tf.math.top_k(scores(user_id), 20).indices)

    pairs = load_dataset(train).map(lambda row: (row["user_id"], row["movie_title"]))
    for batch in pairs.shuffle(10_000, seed=0).batch(128).repeat(12):
        step(*batch)

    recalls = []
    for held_out in batch_by_key(load_dataset(test), "user_id"):
        top = recommend(held_out["user_id"][:1])
        found = tf.reduce_any(held_out["movie_title"][:, None] == top, axis=1)
        recalls.append(found.numpy().mean())

    results = {
        "ratings": len(load_dataset(ratings)),
        "recall_at_20": float(sum(recalls) / len(recalls)),
        "recall_at_20_by_chance": 20 / len(titles),
    }
    for name, value in results.items():
        metrics.log_metric(name, value)
    towers.recommend = recommend
    tf.saved_model.save(towers, model.path, signatures=recommend)
    return results


def evaluate(
    test: dsl.Input[dsl.Dataset],
    model: dsl.Input[dsl.Model],
    trained: dict,
    examples: dsl.Output[dsl.Dataset],
    evaluation: dsl.Output[dsl.Artifact],
) -> dict:
    """Scores the saved model's top 20 against each user's held-out movies, and writes a report."""
    import importlib.util

    if not importlib.util.find_spec("tfx"):
        print("The model was not evaluated. That needs the [tfx] extra.")
        return trained

    import tensorflow as tf
    from tensorflow_model_analysis.proto.config_pb2 import EvalConfig

    from tfx_bridge import LabelTransform
    from tfx_bridge.data import batch_by_key, load_dataset
    from tfx_bridge.evaluation.standalone import evaluate_saved_model
    from tfx_bridge.report import Evaluation

    with tf.io.TFRecordWriter(examples.path) as writer:
        for held_out in batch_by_key(load_dataset(test), "user_id"):
            row = tf.train.Example()
            row.features.feature["user_id"].bytes_list.value.append(held_out["user_id"].numpy()[0])
            row.features.feature["watched"].bytes_list.value.extend(held_out["movie_title"].numpy())
            writer.write(row.SerializeToString())

    at_20 = [{"class_name": name, "config": '"top_k": 20'} for name in ("RecallAtK", "NDCG")]
    config = EvalConfig(metrics_specs=[{"metrics": [*at_20, {"class_name": "MeanReciprocalRank"}]}])
    config.options.compute_confidence_intervals.value = True
    watched = LabelTransform("watched", prediction="ranked_ids")
    evaluate_saved_model(model.path, examples.path, watched, evaluation.path, eval_config=config)
    return trained | Evaluation.load(evaluation.path).overall()


def create_pipeline(image: str = "python:3.11") -> Any:
    """On a cluster, `image` must have tfx-bridge and kfp installed. Local runs do not use it."""
    prepare_op, fit_op, evaluate_op = (
        dsl.component(function, base_image=image, install_kfp_package=False)
        for function in (prepare, fit, evaluate)
    )

    @dsl.pipeline(name="retrieval")
    def retrieval(num_users: int = 200) -> dict:
        data = prepare_op(num_users=num_users)
        fitted = fit_op(**data.outputs).outputs
        inputs = {
            "test": data.outputs["test"],
            "model": fitted["model"],
            "trained": fitted["Output"],
        }
        return evaluate_op(**inputs).outputs["Output"]

    return retrieval


def run_locally(folder: str) -> dict[str, float]:
    """Runs each component in its own process, with this Python, and returns the metrics."""
    from kfp import local

    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=os.path.abspath(folder))
    return dict(create_pipeline()().output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Runs the retrieval pipeline under kfp.local.")
    parser.add_argument("--output", required=True, help="the folder for the artifacts")
    print(json.dumps(run_locally(parser.parse_args().output)))
