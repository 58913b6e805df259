"""What all commands share: light imports, one clear error, exit codes and progress lines."""

import json
import logging
import os
import pty
import re
import subprocess
import sys

import pytest

from tests.pipelines import command
from tfx_bridge import __version__
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.demos.output_folder import OutputFolder
from tfx_bridge.pipelines.cli.output.formatting import as_json, as_table
from tfx_bridge.pipelines.cli.output.terminal import RunFailed, Terminal, chatter_to

# Makes a process in which TFX and all that is slow to import appear not to be installed.
WITHOUT_TFX = """
import sys
sys.modules.update(dict.fromkeys(["tfx", "tensorflow", "apache_beam", "numpy", "pandas", "kfp"]))
from tfx_bridge.pipelines.cli import main
sys.exit(main())
"""


def without_tfx(*args, cwd=None):
    command_line = [sys.executable, "-c", WITHOUT_TFX, *args]
    return subprocess.run(command_line, capture_output=True, text=True, cwd=cwd)


def test_help_version_and_doctor_import_nothing_heavy():
    listed = re.findall(r"^    (\w+) ", without_tfx("--help").stdout, re.MULTILINE)

    assert listed == [
        "demo",
        "evaluate",
        "inspect",
        "report",
        "history",
        "lineage",
        "compile",
        "doctor",
    ]
    assert without_tfx("--version").stdout == f"tfx-bridge {__version__}\n"
    assert json.loads(without_tfx("doctor", "--json").stdout)["ok"] is True


def test_the_demo_without_tfx_names_the_extra(tmp_path):
    result = without_tfx("demo", cwd=tmp_path)
    assert result.returncode == 1
    assert "[tfx]" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("args", [["demo", "--output"], ["report", ".", "--output"], ["lineage"]])
def test_a_uri_is_not_taken_for_a_local_folder(args, tmp_path):
    result = without_tfx(*args, "s3://bucket/x", cwd=tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "is a URI. Give a path on this machine" in result.stderr


def test_doctor_fails_on_a_problem(capfd, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    result = command.in_this_process(capfd, "doctor")
    assert result.returncode == 1
    assert "Fix: export KERAS_BACKEND=tensorflow" in result.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["demo", "--text", "gone.txt"], "gone.txt does not exist"),
        (["demo", "--csv", "gone.csv", "--label", "y"], "gone.csv does not exist"),
        (["demo", "--csv", "a-file"], "--csv needs --label"),
        (["demo", "--encoding", "cp1250"], "--encoding describes a file"),
        (["demo", "--text", "a-file", "--encoding", "klingon"], "cannot be read as klingon"),
        (["demo", "--label", "y"], "Name it with --csv"),
        (["demo", "--pipeline", "classifier", "--text", "a-file"], "--text is for the language"),
        (["demo", "--output", "a-file"], "Cannot use .*a-file as the output folder"),
        (["lineage", "gone.sqlite"], "gone.sqlite does not exist"),
        (["lineage", "a-file"], "a-file is not an MLMD store"),
        (["inspect", "gone"], "gone does not exist"),
        (["inspect", "."], "not a bundle, a saved dataset or an evaluation"),
        (["report", "gone"], "gone: it does not exist"),
        (["evaluate", "--model", "gone", "--label", "y"], "gone does not exist. Check --model"),
        (["evaluate", "--model", ".", "--examples", "a-file"], "Add --label KEY or --bundle"),
        (["evaluate", "--model", ".", "--label", "y"], "Add --examples"),
        (["evaluate", "--model", ".", "--ignore-id", "0"], "--ignore-id describes a label"),
        (["evaluate", "--model", ".", "--label", "y", "--depth", "0"], "depth must be at least"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(capfd, tmp_path, monkeypatch, args, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a-file").write_text("Some text that is no database.\n" * 9)

    result = command.in_this_process(capfd, *args)

    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(f"tfx-bridge: error: .*{message}.*\n", result.stderr)
    assert os.listdir(tmp_path) == ["a-file"]


def test_two_demos_cannot_share_a_folder(capfd, tmp_path):
    with OutputFolder(tmp_path).claimed():
        result = command.in_this_process(capfd, "demo", "--output", tmp_path)
    assert result.returncode == 2
    assert "Another demo is running" in result.stderr


def test_an_unexpected_error_points_to_the_log(capfd, tmp_path):
    log = tmp_path / "log"
    with pytest.raises(RunFailed, match=f"KeyError: 'x'\nThe log is {log}"), chatter_to(log) as out:
        out.start("Trainer")
        os.write(2, b"chatter from C++\n")
        raise KeyError("x")

    assert re.fullmatch(r"  Trainer +stopped +\d+ s\n", capfd.readouterr().err)
    assert "chatter from C++\nTraceback" in log.read_text()


def test_bad_input_is_dug_out_of_beams_wrapping():
    with pytest.raises(BridgeError, match=r"^No such label\.$"), chatter_to(None):
        raise RuntimeError("Traceback\ntfx_bridge.errors.BridgeError: No such label.")


def test_a_real_terminal_sees_the_running_step_keep_time(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    controller, device = pty.openpty()
    with open(device, "w") as stream, open(controller, "rb", buffering=0) as screen:
        terminal, shown = Terminal(stream), b""
        with terminal.step("Trainer"), terminal.showing(__name__):
            logging.getLogger(__name__).info("[bold]epoch 2")
            while b"epoch 2" not in shown:
                shown += screen.read(1000)
        while not re.search(rb"done.*\n", shown):
            shown += screen.read(1000)

    assert re.search(
        rb"(?s)Trainer +running +\d+ s  \[bold]epoch 2.*\x1b\[2K  Trainer +done", shown
    )


def test_output_keeps_names_as_text_and_json_strict():
    assert as_table([["class", "rows"], ["\x1b[2J<b>", 12345], ["é\n", None]]).splitlines() == [
        "class         rows",
        "\\x1b[2J<b>  12,345",
        "é\\n              -",
    ]
    assert json.loads(as_json({"loss": float("nan")})) == {"loss": None}
