"""TFX's compiler, ExampleGen driver and executor operators work without a metadata store."""

import json
import zipfile

from tfx import v1 as tfx

from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.compat import orchestration


def test_a_node_runs_with_its_driver_and_runtime_parameters(tmp_path):
    (tmp_path / "data/7").mkdir(parents=True)
    (tmp_path / "data/7/rows.csv").write_text("x\n1\n2\n3\n")
    component = tfx.components.CsvExampleGen(
        input_base=tfx.dsl.experimental.RuntimeParameter("data", ptype=str),
        input_config=tfx.proto.Input(splits=[{"name": "all", "pattern": "{SPAN}/*"}]),
    )
    pipeline = tfx.dsl.Pipeline(
        "p", "", components=[component], beam_pipeline_args=local_beam_args()
    )
    node = orchestration.compile_nodes(pipeline)[component.id]
    assert orchestration.has_driver(component)
    assert not orchestration.driver_needs_metadata(component)

    outputs = orchestration.run_node(
        node,
        component.executor_spec.encode(),
        pipeline_name="p",
        driver_path=f"{component.driver_class.__module__}.{component.driver_class.__name__}",
        runtime_parameters={"data": str(tmp_path / "data")},
        inputs={},
        outputs=orchestration.new_outputs(node, {"examples": str(tmp_path / "examples")}),
        execution_id=1,
        in_scratch=lambda name: str(tmp_path / "scratch" / name),
    )
    (examples,) = outputs["examples"]
    assert examples.get_int_custom_property("span") == 7
    assert json.loads(examples.split_names) == ["train", "eval"]
    assert list((tmp_path / "examples/Split-train").iterdir())


def test_a_module_file_is_found_before_and_after_a_runner_has_packaged_it(tmp_path):
    (tmp_path / "model.py").write_text("")
    examples = tfx.dsl.Channel(type=tfx.types.standard_artifacts.Examples)
    trainer = tfx.components.Trainer(examples=examples, module_file=str(tmp_path / "model.py"))
    before = orchestration.user_module_wheel(trainer, str(tmp_path / "ours"))
    trainer._resolve_pip_dependencies(str(tmp_path / "runners"))
    after = orchestration.user_module_wheel(trainer, str(tmp_path / "unused"))
    for name, wheel in (before, after):
        assert name == "model"
        assert "model.py" in zipfile.ZipFile(wheel).namelist()
    assert after[1].startswith(str(tmp_path / "runners"))
