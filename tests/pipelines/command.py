"""Runs `tfx-bridge`, in this process where TFX is loaded already, or in one of its own."""

import json
import subprocess
import sys

from tfx_bridge.pipelines.cli import main


def in_new_process(*args, **options):
    command = [sys.executable, "-m", "tfx_bridge.pipelines.cli", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def in_this_process(capfd, *args):
    capfd.readouterr()
    code = main([str(arg) for arg in args])
    return subprocess.CompletedProcess(args, code, *capfd.readouterr())


def printed_json(capfd, *args):
    result = in_this_process(capfd, *args, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def demo_summary(output, *args):
    assert main(["demo", "--output", str(output), *map(str, args)]) == 0
    return json.loads((output / "summary.json").read_text())
