import subprocess
import sys
import zipfile

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tfx_bridge import kernel
from tfx_bridge.beam_setup import complete_beam_args, local_beam_args, package_wheel
from tfx_bridge.errors import BridgeError
from tfx_bridge.executors.beam import BeamExecutor

pytestmark = pytest.mark.portable


class Executor(BeamExecutor):
    def Do(self, input_dict, output_dict, exec_properties):
        raise NotImplementedError


def options_for(*args):
    return PipelineOptions(complete_beam_args(args)).get_all_options()


@pytest.mark.parametrize("args", [None, [], ["--direct_num_workers=1"], local_beam_args()])
def test_a_local_run_needs_no_download_and_no_package(args):
    context = BeamExecutor.Context(beam_pipeline_args=args)
    given = args and list(args)
    pipeline = Executor(context)._make_beam_pipeline()
    options = pipeline.options.get_all_options()
    assert isinstance(pipeline.runner, FnApiRunner)
    assert not options["extra_packages"]
    assert not options["sdk_container_image"]
    assert context.beam_pipeline_args == given


def test_no_context_is_a_local_run():
    assert isinstance(Executor()._make_beam_pipeline().runner, FnApiRunner)


def test_the_orchestrators_own_pipeline_is_used():
    pipeline = beam.Pipeline("FnApiRunner")
    context = BeamExecutor.Context(make_beam_pipeline_fn=lambda: pipeline)
    assert Executor(context)._make_beam_pipeline() is pipeline


@pytest.mark.parametrize(
    "args",
    [
        ["--runner", "DirectRunner"],
        ["--runner=FlinkRunner"],
        ["--runner=SparkRunner"],
        ["--runner=PortableRunner", "--environment_type=LOOPBACK"],
    ],
)
def test_a_named_runner_with_workers_in_this_process_is_left_alone(args):
    assert complete_beam_args(args) == args


@pytest.mark.parametrize(
    "args",
    [
        ["--runner=DataflowRunner", "--sdk_container_image=mine"],
        ["--runner=dataflow", "--requirements_file=requirements.txt"],
        ["--runner=PortableRunner", "--environment_config=mine"],
        ["--runner=PortableRunner", "--environment_option=docker_container_image=mine"],
        ["--runner=FlinkRunner", "--environment_type=EXTERNAL"],
        ["--runner=SparkRunner", "--environment_type=PROCESS"],
    ],
)
def test_remote_workers_get_this_package_before_the_users(args):
    options = options_for(*args, "--extra_package=user.whl")
    assert options["extra_packages"] == [str(package_wheel()), "user.whl"]


def test_one_image_flag_serves_portable_runners_too():
    options = options_for("--runner=PortableRunner", "--sdk_container_image=mine")
    assert options["environment_config"] == "mine"


@pytest.mark.parametrize(
    "args",
    [
        ["--runner=DataflowRunner"],
        ["--runner=FlinkRunner", "--flink_master=localhost:8081"],
        [*local_beam_args(), "--runner=PortableRunner"],
    ],
)
def test_workers_without_tfx_stop_the_run_before_it_starts(args):
    with pytest.raises(BridgeError, match="--sdk_container_image=IMAGE"):
        Executor(BeamExecutor.Context(beam_pipeline_args=args))


def test_dask_is_refused():
    with pytest.raises(BridgeError, match="DaskRunner"):
        complete_beam_args(["--runner=apache_beam.runners.dask.dask_runner.DaskRunner"])


def test_the_wheel_installs_and_holds_the_mapped_folders(tmp_path):
    names = zipfile.ZipFile(package_wheel()).namelist()
    assert {"tfx_bridge/executors/beam.py", "tfx_bridge/pipelines/__init__.py"} <= set(names)
    install = ["-m", "pip", "install", "--no-index", "--no-compile", "--target", tmp_path]
    subprocess.run([sys.executable, *install, package_wheel()], check=True)
    # -S hides site-packages, so only the installed copy can answer.
    code = "import tfx_bridge.beam_setup as module; print(module.__file__)"
    found = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path, text=True)
    assert found.startswith(str(tmp_path))


@pytest.mark.skipif(not kernel.INSTRUCTIONS, reason="no kernel here")
@pytest.mark.parametrize(
    ("worker", "expected"),
    [
        ("alike", "None"),
        ("of another platform", "not built for this Python and platform"),
        ("that cannot load it", "cannot be loaded"),
        ("with newer source", "another version of its source"),
    ],
)
def test_a_worker_runs_the_staged_kernel_only_if_it_fits(tmp_path, worker, expected):
    zipfile.ZipFile(package_wheel()).extractall(tmp_path)
    (built,) = tmp_path.rglob("*.so")
    if worker == "of another platform":
        built.rename(built.with_name(built.name.replace("x86_64", "aarch64")))
    elif worker == "that cannot load it":
        built.write_bytes(b"not a library")
    elif worker == "with newer source":
        built.with_name("tally.h").write_text("/* changed */")
    code = "from tfx_bridge import kernel as k; print(k.__file__, k.WHY_NOT)"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert found.startswith(str(tmp_path))
    assert expected in found
