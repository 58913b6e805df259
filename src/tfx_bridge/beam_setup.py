"""Beam arguments: local runs that start at once, and remote workers that have this package."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfx_bridge.deploy.package_wheel import package_wheel
from tfx_bridge.errors import BridgeError

# Beam's default local runner downloads a binary; this one is pure Python.
_LOCAL_RUNNER = "--runner=FnApiRunner"
# TFX builds an sdist of itself unless a worker image is named. Local runners never pull it.
SKIP_SDIST = "--sdk_container_image=unused-by-local-runners"

_RUNNERS_WITHOUT_REMOTE_WORKERS = {
    "bundlebaseddirect",
    "direct",
    "fnapi",
    "switchingdirect",
    "testdirect",
}
_RUNNERS_WITH_CONTAINERS = {"dataflow", "flink", "portable", "prism", "spark"}


def local_beam_args() -> list[str]:
    """Returns `beam_pipeline_args` with which stock components download and build nothing."""
    return [_LOCAL_RUNNER, SKIP_SDIST]


def with_local_defaults(args: Sequence[Any]) -> list[Any]:
    """Puts `local_beam_args()` before arguments that name no runner, and hold no placeholder."""
    if all(isinstance(arg, str) and not arg.startswith("--runner") for arg in args):
        return [*local_beam_args(), *args]
    return list(args)


def complete_beam_args(args: Sequence[str]) -> list[str]:
    """Returns `args` with a runner, and with this package staged if the workers are remote."""
    from apache_beam.options.pipeline_options import PipelineOptions

    args = [arg for arg in args if arg != SKIP_SDIST]
    options = PipelineOptions(args).get_all_options()
    if not options["runner"]:
        return [*args, _LOCAL_RUNNER]
    runner = options["runner"].rsplit(".", 1)[-1].lower().removesuffix("runner")
    if runner == "dask":
        raise BridgeError(
            "DaskRunner cannot run TFMA, and partitions data wrongly. Set --runner to "
            "FlinkRunner, SparkRunner, PortableRunner or DataflowRunner, or leave it out."
        )
    environment = options["environment_type"] or _default_environment(runner, options)
    if runner in _RUNNERS_WITHOUT_REMOTE_WORKERS or environment == "LOOPBACK":
        return args
    if runner in _RUNNERS_WITH_CONTAINERS and environment == "DOCKER":
        args += _worker_image_args(runner, options)
    # First, because workers install in this order and a user's package may need ours.
    return [f"--extra_package={package_wheel()}", *args]


def _default_environment(runner: str, options: Mapping[str, Any]) -> str:
    """Where Beam runs Python when --environment_type is not given."""
    runs_on_this_machine = (
        runner == "prism"
        or (runner == "flink" and options["flink_master"] in ("[auto]", "[local]"))
        or (runner == "spark" and options["spark_master_url"].startswith("local"))
    )
    return "LOOPBACK" if runs_on_this_machine else "DOCKER"


def _worker_image_args(runner: str, options: Mapping[str, Any]) -> list[str]:
    """Checks that worker containers will have TFX, and returns what that still takes."""
    image = options["sdk_container_image"] or options["worker_harness_container_image"]
    if runner != "dataflow":
        if options["environment_config"] or any(
            option.startswith("docker_container_image=")
            for option in options["environment_options"] or ()
        ):
            return []
        if image:
            return [f"--environment_config={image}"]
    if image or options["requirements_file"] or options["setup_file"]:
        return []
    raise BridgeError(
        f"--runner={options['runner']} would start its workers from Beam's default image, which "
        "has no TFX. Add --sdk_container_image=IMAGE to beam_pipeline_args, where IMAGE is built "
        "from tfx-bridge's Dockerfile, or list TFX in a --requirements_file."
    )
