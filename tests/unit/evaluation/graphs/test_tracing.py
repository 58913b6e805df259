"""Reading a graph without running it."""

import tensorflow as tf

from tfx_bridge.evaluation.graphs.tracing import trace_outputs


def test_a_very_deep_graph_is_traced():
    def trace(last):
        def clean(features):
            text = features["text"]
            for word in [*map(str, range(600)), last]:
                text = tf.strings.regex_replace(text, word, "")
            return {"text": text}

        specs = {"text": tf.TensorSpec([None], tf.string)}
        return trace_outputs(tf.function(clean, autograph=False).get_concrete_function(specs))

    assert trace("a") == trace("a") != trace("b")
