"""The start of a pipeline, up to its Bridge, on rows whose label exists only after Transform."""

import random

import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_model_analysis.proto import config_pb2
from tfx import v1 as tfx

from tfx_bridge import LabelTransform
from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.components import TransformedExampleBridge

ANIMALS = ["cat", "dog", "hen"]
LABELS = LabelTransform(key="label", vocabulary="animals")


def preprocessing_fn(inputs):
    label = tft.compute_and_apply_vocabulary(inputs["animal"], vocab_filename="animals")
    return {"x": inputs["x"], "group": inputs["group"], "label": tf.reshape(label, [-1])}


def write_rows(folder, **rows_by_split):
    rng = random.Random(0)
    folder.mkdir(parents=True)
    for split, count in rows_by_split.items():
        rows = [
            f"{rng.gauss(0, 1):.4f},{rng.randrange(20)},{rng.choices(ANIMALS, [5, 3, 2])[0]}\n"
            for _ in range(count)
        ]
        (folder / f"{split}.csv").write_text("x,group,animal\n" + "".join(rows))


def up_to_bridge(data_folder):
    splits = [{"name": name, "pattern": f"{name}.csv"} for name in ("train", "eval")]
    examples = tfx.components.CsvExampleGen(
        input_base=str(data_folder), input_config=tfx.proto.Input(splits=splits)
    )
    statistics = tfx.components.StatisticsGen(examples.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    transform = tfx.components.Transform(
        examples.outputs["examples"],
        schema.outputs["schema"],
        preprocessing_fn=f"{__name__}.preprocessing_fn",
        disable_analyzer_cache=True,
    )
    bridge = TransformedExampleBridge.from_transform(transform, label_transform=LABELS)
    return [examples, statistics, schema, transform, bridge]


def pipeline_of(nodes, folder, beam_args=None):
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{folder}/mlmd.sqlite")
    return tfx.dsl.Pipeline(
        "small",
        f"{folder}/root",
        components=nodes,
        metadata_connection_config=store,
        beam_pipeline_args=beam_args or local_beam_args(),
    )


def run_fn(fn_args):
    """Exports a model that names the animal of a row's group, except in `wrong_groups`."""
    names = fn_args.bundle.class_names
    wrong = fn_args.custom_config["wrong_groups"]
    answers = [names.index(ANIMALS[(group + (group < wrong)) % 3]) for group in range(20)]
    model = tf.Module()
    model.scores = tf.Variable(tf.one_hot(answers, len(names), 0.8, 0.1))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(examples):
        spec = {"group": tf.io.FixedLenFeature([], tf.int64)}
        return {"scores": tf.gather(model.scores, tf.io.parse_example(examples, spec)["group"])}

    tf.saved_model.save(model, fn_args.serving_model_dir, serve)
    fn_args.model_properties["classes"] = names


def no_worse_than_the_baseline():
    change = {"direction": "HIGHER_IS_BETTER", "absolute": {"value": -1e-6}}
    threshold = {"value_threshold": {"lower_bound": {"value": 0.5}}, "change_threshold": change}
    metric = {"class_name": "CategoricalAccuracy", "threshold": threshold}
    return config_pb2.EvalConfig(model_specs=[{}], metrics_specs=[{"metrics": [metric]}])
