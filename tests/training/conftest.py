import types

import pytest
import tensorflow as tf
from tfx import v1 as tfx

from tests.training.calls import calls
from tests.training.support import LABEL_KINDS, USER_CODE, Workspace, write_graph
from tfx_bridge import Bundle, LabelTransform
from tfx_bridge.components import Trainer, TransformedExampleBridge, Tuner


@pytest.fixture(scope="session")
def main_run(tmp_path_factory):
    """Transform, two Bridges, and what reads them, run once by LocalDagRunner."""
    workspace = Workspace(tmp_path_factory.mktemp("main"))
    *sources, transform = workspace.transform_nodes("preprocessing_fn")
    bridge = TransformedExampleBridge.from_transform(transform, LabelTransform("label"))
    kinds = [LabelTransform(**kind, output_name=name) for name, kind in LABEL_KINDS.items()]
    all_kinds = TransformedExampleBridge.from_transform(transform, kinds).with_id("AllKinds")
    new_inputs = {
        "bundle": bridge.outputs["bundle"],
        "post_transform_stats": transform.outputs["post_transform_stats"],
        "pre_transform_stats": transform.outputs["pre_transform_stats"],
        "extra_inputs": {
            "anomalies": transform.outputs["post_transform_anomalies"],
            "raw_schema": sources[1].outputs["result"],
        },
    }
    tuner = Tuner(tuner_fn=f"{USER_CODE}.tuner_fn", custom_config={"train": True}, **new_inputs)
    trainer = Trainer(
        run_fn=f"{USER_CODE}.run_fn",
        hyperparameters=tuner.outputs["best_hyperparameters"],
        custom_config={"properties": {"epochs": 3, "loss": 0.25, "note": "é'x", "tuned": True}},
        **new_inputs,
    )
    schema_gen = tfx.components.SchemaGen(bridge.outputs["statistics"], exclude_splits=["eval"])
    validator = tfx.components.ExampleValidator(
        bridge.outputs["statistics"], schema_gen.outputs["schema"]
    )
    nodes = [*sources, transform, bridge, all_kinds, tuner, trainer, schema_gen, validator]
    workspace.run("main", nodes)

    def outputs(node_id):
        return workspace.artifacts("main", node_id)

    return types.SimpleNamespace(
        workspace=workspace,
        outputs=outputs,
        transform=outputs("Transform"),
        bundle=Bundle.load(outputs("TransformedExampleBridge")["bundle"]),
        all_kinds=Bundle.load(outputs("AllKinds")["bundle"]),
        fn_args={name: calls[name][-1] for name in ("run_fn", "tuner_fn")},
    )


@pytest.fixture(scope="session")
def plain_graph(tmp_path_factory):
    """A graph that passes on a number `row`, and the lists `y` and `text`."""
    spec = {
        "row": tf.io.FixedLenFeature([], tf.int64),
        "y": tf.io.VarLenFeature(tf.int64),
        "text": tf.io.VarLenFeature(tf.string),
    }
    return write_graph(tmp_path_factory.mktemp("plain") / "graph", spec)


@pytest.fixture
def workspace(tmp_path):
    calls.clear()
    return Workspace(tmp_path)
