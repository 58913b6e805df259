"""What the Evaluator relies on in how TensorFlow runs a model."""

import resource

import pytest
import tensorflow as tf

from tfx_bridge.compat.models import pools_large_buffers


@pytest.mark.skipif(not pools_large_buffers(), reason="oneDNN is off on this processor")
def test_with_onednn_a_large_buffer_is_reused():
    def faults_of_64_mib():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        tf.fill([2**24], 1.0)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert min(faults_of_64_mib() for _ in range(3)) < 2**26 // resource.getpagesize() // 10
