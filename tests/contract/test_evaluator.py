"""What the Evaluator relies on in TFX."""

import os

from tfx import v1 as tfx

from tfx_bridge.compat import evaluator

TYPES = tfx.types.standard_artifacts


def test_where_a_model_and_its_verdict_are(tmp_path):
    model = TYPES.Model()
    model.uri = str(tmp_path)
    (tmp_path / "Format-Serving").mkdir()
    assert evaluator.serving_path(model) == str(tmp_path / "Format-Serving")
    names = evaluator.blessing_names
    assert (names.BLESSED_FILE_NAME, names.NOT_BLESSED_FILE_NAME) == ("BLESSED", "NOT_BLESSED")
    assert (names.BLESSED_VALUE, names.NOT_BLESSED_VALUE) == (1, 0)


def test_a_schema_is_the_only_file_of_its_artifact(tmp_path):
    schema = TYPES.Schema()
    schema.uri = str(tmp_path)
    (tmp_path / "any.pbtxt").write_text('feature { name: "x" }')
    assert evaluator.read_schema(schema).feature[0].name == "x"


def test_a_packaged_module_file_is_named_with_its_wheel(tmp_path):
    wheel = tmp_path / "user.whl"
    wheel.touch()
    (local,) = evaluator.user_packages({"module_path": f"hooks@{wheel}"})
    assert os.path.basename(local) == "user.whl"
    assert evaluator.user_packages({"module_path": "hooks"}) == []
