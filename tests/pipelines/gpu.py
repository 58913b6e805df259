"""Trains a demo's model as Keras would on a GPU, with XLA on and cuDNN on offer."""

import types
from pathlib import Path

import keras
from tensorflow.core.protobuf import saved_model_pb2

from tfx_bridge import Bundle


def train_as_on_a_gpu(run_fn, summary, folder, monkeypatch, **more):
    """Returns the exported model's folder, once it is seen to hold nothing that is for a GPU."""
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    monkeypatch.setattr(keras.Model, "_resolve_auto_jit_compile", lambda model: True)
    bundle = Bundle.load(summary["bundle"])
    run_fn(
        types.SimpleNamespace(
            bundle=bundle, serving_model_dir=str(folder), model_properties={}, **more
        )
    )

    stored = saved_model_pb2.SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes())
    functions = stored.meta_graphs[0].graph_def.library.function
    assert not [n.op for f in functions for n in f.node_def if "Cudnn" in n.op or "GPU" in n.device]
    assert not [f for f in functions if f.attr["_XlaMustCompile"].b]
    return str(folder)
