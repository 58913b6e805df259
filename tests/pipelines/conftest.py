import json
import types

import pytest

from tests.pipelines import command, samples


@pytest.fixture(scope="session")
def first_demo(tmp_path_factory):
    """The language-model demo on a small text, run as a user runs it."""
    folder = tmp_path_factory.mktemp("demo")
    text = folder / "my störy [1].txt"
    text.write_text(samples.story(), encoding="utf-16", newline="\r\n")
    process = command.in_new_process("demo", "--text", text.name, cwd=folder)
    assert process.returncode == 0, process.stderr
    output = folder / "demo-output"
    summary = json.loads((output / "summary.json").read_text())
    return types.SimpleNamespace(process=process, text=text, output=output, summary=summary)
