import pytest

from tests.evaluation.gate.cases import Gate


@pytest.fixture(params=["inferred", "given"])
def gate(request, tmp_path):
    """Runs the Evaluator with a label transform, and with none."""
    return Gate(tmp_path, is_given=request.param == "given")
