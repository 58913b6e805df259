"""Native libraries load whichever is imported first."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "code",
    [
        "import tensorflow; from tfx_bridge.components import Evaluator",
        "import ml_metadata; import tensorflow",
        "import pyarrow; import ml_metadata",
    ],
)
def test_any_import_order_works(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
