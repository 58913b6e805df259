import gc
import weakref

import tensorflow as tf

from tests.evaluation import support
from tfx_bridge.evaluation.graphs.per_process import PerProcess


def test_a_model_with_a_table_may_be_dropped_from_deep_inside_other_objects(tmp_path):
    """Freed there and then, its finalizer crashes the process at a depth near 50."""
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
    support.save_model(tmp_path, tracked=table, serving_default=lambda text: table.lookup(text))
    for depth in range(38, 52):
        owner = PerProcess(lambda: tf.saved_model.load(str(tmp_path / "Format-Serving")))
        loaded = weakref.ref(owner.get())
        PerProcess(set).get()  # Beam keeps the latest alive.
        for _ in range(depth):
            owner = [owner]
        del owner
        assert loaded() is not None
    gc.collect()
    assert loaded() is None
