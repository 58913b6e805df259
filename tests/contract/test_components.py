"""What compat/components.py and the training code rely on in TFX."""

import json

import pytest
from tfx import v1 as tfx

from tfx_bridge.compat import components as compat
from tfx_bridge.errors import BridgeError

types = tfx.types.standard_artifacts


class RaisesPlainly(tfx.dsl.experimental.ResolverStrategy):
    def resolve_artifacts(self, store, input_dict):
        raise BridgeError("nothing found")


class RaisesFatally(tfx.dsl.experimental.ResolverStrategy):
    def resolve_artifacts(self, store, input_dict):
        raise compat.FatalResolutionError("nothing found")


def run(folder, node):
    config = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(folder / "store"))
    pipeline = tfx.dsl.Pipeline("contract", str(folder), config, components=[node])
    tfx.orchestration.LocalDagRunner().run(pipeline)


def test_only_a_fatal_resolution_error_stops_a_run(tmp_path):
    run(tmp_path, tfx.dsl.Resolver(RaisesPlainly, model=tfx.dsl.Channel(types.Model)))
    with pytest.raises(BridgeError, match=r"^nothing found$"):
        run(tmp_path, tfx.dsl.Resolver(RaisesFatally, model=tfx.dsl.Channel(types.Model)))


def test_an_extended_spec_keeps_everything_and_leaves_the_stock_class_alone():
    stock = tfx.components.Trainer(examples=tfx.dsl.Channel(types.Examples), run_fn="a.b").spec
    lexicon = tfx.dsl.Channel(types.Schema)
    declared = {"lexicon": compat.ChannelParameter(types.Schema)}
    extended = compat.extend_spec(stock, declared, {"lexicon": lexicon})
    assert isinstance(extended, type(stock)) and "lexicon" not in stock.INPUTS
    assert extended.inputs == {**stock.inputs, "lexicon": lexicon}
    assert (extended.outputs, extended.exec_properties) == (stock.outputs, stock.exec_properties)


def test_positional_arguments_take_this_versions_names():
    first = "examples" if tfx.__version__.startswith("1.16.") else "statistics"
    assert compat.stock_arguments(tfx.components.Trainer, (1,), {"run_fn": 2}) == {
        first: 1,
        "run_fn": 2,
    }
    with pytest.raises(TypeError, match="multiple values"):
        compat.stock_arguments(tfx.components.Trainer, (1,), {first: 2})


def test_the_trainer_calls_run_fn_with_what_its_hook_returns(tmp_path):
    seen = []

    class Arguments(str):
        serving_model_dir = model_run_dir = str(tmp_path)

    class Executor(compat.StockTrainerExecutor):
        def _GetFnArgs(self, input_dict, output_dict, exec_properties):
            arguments = Arguments()
            arguments.seen = seen
            return arguments

    (tmp_path / "model.py").write_text("def run_fn(fn_args):\n    fn_args.seen.append('called')\n")
    Executor().Do({}, {}, {"module_file": str(tmp_path / "model.py")})
    assert seen == ["called"]


def test_artifacts_survive_json():
    examples = types.Examples()
    examples.uri, examples.id, examples.split_names = "somewhere", 7, json.dumps(["train"])
    text = compat.jsonify_artifact_dict({"examples": [examples], "empty": []})
    parsed = compat.parse_artifact_dict(text)
    assert parsed["empty"] == [] and isinstance(parsed["examples"][0], types.Examples)
    assert parsed["examples"][0].mlmd_artifact == examples.mlmd_artifact
