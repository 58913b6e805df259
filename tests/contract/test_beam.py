"""How TFX's Beam executor treats its arguments."""

from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tfx_bridge.beam_setup import local_beam_args
from tfx_bridge.compat.beam import BaseBeamExecutor


class Executor(BaseBeamExecutor):
    def Do(self, input_dict, output_dict, exec_properties):
        raise NotImplementedError


def test_with_our_local_arguments_a_stock_executor_builds_no_sdist():
    executor = Executor(Executor.Context(beam_pipeline_args=local_beam_args()))
    pipeline = executor._make_beam_pipeline()
    assert isinstance(pipeline.runner, FnApiRunner)
    assert not pipeline.options.get_all_options()["extra_packages"]


def test_arguments_added_later_reach_the_pipeline():
    executor = Executor(Executor.Context(beam_pipeline_args=local_beam_args()))
    executor._beam_pipeline_args.append("--extra_package=user.whl")
    options = executor._make_beam_pipeline().options.get_all_options()
    assert options["extra_packages"] == ["user.whl"]
