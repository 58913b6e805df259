"""Runs inside the image, and tries each thing that the image is for."""

import importlib
import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from tfx_bridge import kernel
from tfx_bridge.beam_setup import package_wheel

is_for_dataflow = sys.argv[1] == "dataflow"
assert (os.getuid() == 0) == is_for_dataflow
# As Dataflow is reported to mount it. Beam's launcher stages a job's packages there.
assert os.access("/var/opt/google", os.W_OK) == is_for_dataflow
assert tuple(map(int, platform.libc_ver()[1].split("."))) >= (2, 39)
assert kernel.INSTRUCTIONS, kernel.WHY_NOT

# What Vertex tasks, Vertex training jobs, KFP tasks and Beam workers start.
for module in (
    "tfx.orchestration.kubeflow.v2.container.kubeflow_v2_run_executor",
    "tfx.orchestration.kubeflow.v2.file_based_example_gen.driver",
    "tfx.scripts.run_executor",
    "tfx_bridge.executors.vertex",
    "kfp.dsl.executor_main",
    "tfx_bridge.kubeflow.task",
    "apache_beam.runners.worker.sdk_worker_main",
):
    importlib.import_module(module)
assert "gs" in importlib.import_module("tensorflow").io.gfile.get_registered_schemes()

with tempfile.TemporaryDirectory() as folder:
    text = Path(folder, "text.txt")
    animals = ["cat", "dog", "hen", "fox", "owl"]
    lines = (f"The {animals[i % 5]} number {i} saw a {animals[i % 3]} today.\n" for i in range(600))
    text.write_text("".join(lines))
    # This target is tried second, when the wheel below has replaced the package and its command.
    command = (
        [sys.executable, "-m", "tfx_bridge.pipelines.cli"] if is_for_dataflow else ["tfx-bridge"]
    )
    subprocess.run([*command, "demo", "--text", text, "--output", f"{folder}/out"], check=True)
    assert json.loads(Path(folder, "out/summary.json").read_text())["blessed"]

# As a Beam worker does with the packages of a job.
subprocess.run(
    [sys.executable, "-m", "pip", "install", "--no-index", "--force-reinstall", package_wheel()],
    check=True,
)
print(f"The smoke test passed: Python {platform.python_version()}, glibc {platform.libc_ver()[1]}.")
