import json

import pytest

from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.class_names_file import read_class_names

NAMES = ["[PAD]", "Ġthe", "Łódź"]
IDS = {name: index for index, name in reversed(list(enumerate(NAMES)))}
TOKENIZER = {
    "added_tokens": [{"id": 0, "content": "[PAD]"}],
    "model": {"vocab": {"Łódź": 2, "Ġthe": 1}},
}
FILES = {
    "vocab.txt": "\n".join(NAMES),
    "windows.txt": "\ufeff" + " \r\n".join(NAMES) + "\r\n\r\n",
    "pieces.vocab": "".join(f"{name}\t-1.5\n" for name in NAMES),
    "list.json": json.dumps(NAMES),
    "vocab.json": json.dumps(IDS),
    "config.json": json.dumps({"id2label": {v: k for k, v in IDS.items()}}),
    "tokenizer.json": json.dumps(TOKENIZER),
    "unigram.json": json.dumps({"model": {"vocab": [[name, 0.0] for name in NAMES]}}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_names_by_id(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_class_names(tmp_path / name, None) == NAMES


def test_every_id_keeps_its_place_and_gets_a_name_of_its_own(tmp_path):
    (tmp_path / "v.txt").write_text("a\n\na\n \nb\n")
    assert read_class_names(tmp_path / "v.txt", 6) == [
        "a",
        "<unused 1>",
        "a #2",
        " ",
        "b",
        "<unused 5>",
    ]


@pytest.mark.parametrize("text", ["{", "3", "[]", '{"a": 0, "b": 0}', '{"a": 1e99}', '{"a": -1}'])
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "v.json").write_text(text)
    with pytest.raises(BridgeError, match=r"v\.json"):
        read_class_names(tmp_path / "v.json", None)
