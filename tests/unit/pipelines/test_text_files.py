import collections
import gzip
import math
import random
import re
import unicodedata

import pytest

from tests.pipelines import samples
from tfx_bridge.data import text_file as text_reader
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.language_model import tokens
from tfx_bridge.pipelines.language_model.data import read_corpus, unigram_perplexity

STORY = samples.story() + "“That’s all” – for 5 €.\n"  # noqa: RUF001

SAVED_AS = {
    "bom": STORY.encode("utf-8-sig"),
    "utf-16": STORY.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be with a mark": ("\ufeff" + STORY).encode("utf-16-be"),
    "utf-16-le without a mark": STORY.encode("utf-16-le"),
    "utf-16-be without a mark": STORY.encode("utf-16-be"),
    "utf-32": STORY.encode("utf-32"),
    "windows-1252": STORY.encode("cp1252"),
    "crlf": STORY.replace("\n", "\r\n").encode(),
    "cr": STORY.replace("\n", "\r").encode(),
    "blank lines": ("\n \n" + STORY.replace("\n", "\n\n\t\n")).encode(),
    "no final newline": STORY.rstrip().encode(),
    "decomposed accents": unicodedata.normalize("NFD", STORY).encode(),
    "no-break spaces": STORY.replace(" ", "\xa0").encode(),
    "padding and an end mark": f"{STORY}\0\0\x1a".encode(),
}

REFUSED = {
    "empty": (b"", "is empty"),
    "only a mark and blanks": (b"\xef\xbb\xbf \r\n\r\n", "is empty"),
    "too small": (b"Hello, world.", "too small to split.* 4 tokens"),
    "no repeated word": (" ".join(f"w{i}" for i in range(900)).encode(), "No word occurs twice"),
    "gzip": (gzip.compress(STORY.encode()), "gzip archive"),
    "random bytes": (random.Random(0).randbytes(5000), "binary"),
    "control characters": (bytes(range(1, 100)) * 50, "binary"),
    "mixed encodings": (STORY.encode() + "café".encode("cp1252"), "cannot be read as utf-8"),
    "utf-8 cut short": (("déjà vu, café\n" * 500).encode()[:-2], "cannot be read as utf-8"),
    "unmarked utf-16 that is valid utf-8": (("漢字\n" * 40).encode("utf-16-le"), "--encoding"),
    "utf-16 cut short": (STORY.encode("utf-16")[:-1], "cannot be read as UTF-16"),
    "long line": (b"one\n" + b"a " * 500_001, "line 2: .* limit on line length is 1,000,000"),
}


def read(folder, content, encoding=None):
    path = folder / "my tëxt [1] (copy).txt"
    path.write_bytes(content)
    return read_corpus(path, encoding)


def passages(corpus):
    return [row["text"] for rows in corpus.records.splits.values() for row in rows]


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_files_records(tmp_path, form):
    clean = read(tmp_path, STORY.encode())
    assert any("crème brûlée" in passage for passage in passages(clean))
    assert read(tmp_path, SAVED_AS[form]).records == clean.records


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, case):
    content, message = REFUSED[case]
    with pytest.raises(BridgeError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(("page", "word"), [(1250, "Łódź"), (1251, "привет"), (1253, "κόσμε")])
def test_any_encoding_but_utf_8_is_named_and_the_option_settles_it(tmp_path, page, word):
    text = samples.story().replace("café", "cafe").replace("crème brûlée", word)
    content = text.encode(f"cp{page}")
    guessed = read(tmp_path, content)
    assert re.search("was read as .*--encoding", *guessed.notes)
    told, clean = read(tmp_path, content, f"Windows-{page}"), read(tmp_path, text.encode())
    assert (told.records, clean.notes) == (clean.records, ())
    assert told.notes[0].endswith(f"was read as cp{page}.")
    for encoding in ("utf-8", "no-such", "hex"):
        with pytest.raises(BridgeError, match=f"cannot be read as {encoding}"):
            read(tmp_path, content, encoding)


@pytest.mark.parametrize("line", ["1;0.5;Ü", "€£¥,±§¶", "# coding: cp1252, é", "┌──┬──┐", "漢字"])
def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path, line):
    (tmp_path / "text").write_text(f"{line}\n" * 40, encoding="utf-8")
    assert text_reader.decode(tmp_path / "text") == (f"{line}\n" * 40, [])


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        ("cp1250", "Łódź i Kraków leżą w Polsce, a Gdańsk też."),
        ("cp1251", "Москва стоит на реке."),
        ("shift_jis", "これは日本語です。"),
    ],
)
def test_a_code_page_is_detected(tmp_path, encoding, line):
    (tmp_path / "text").write_bytes(f"{line}\r\n".encode(encoding) * 40)
    assert text_reader.decode(tmp_path / "text")[0] == f"{line}\n" * 40


def test_a_folder_and_a_file_past_the_size_limit_are_refused(tmp_path):
    with pytest.raises(BridgeError, match="is a folder"):
        read_corpus(tmp_path)
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(100 * text_reader.MAX_FILE_BYTES)
    with pytest.raises(BridgeError, match="limit of 32 MiB"):
        read_corpus(tmp_path / "huge.txt")


@pytest.mark.parametrize("seed", range(5))
def test_passages_fit_a_sequence_and_hold_every_token_once(tmp_path, seed):
    rng = random.Random(seed)
    pieces = ["word", "Été", "<unk>", "a<b", "it's", "...", "漢字", "x_1", " ", " ", " "]
    lines = ["".join(rng.choices(pieces, k=rng.choice([1, 9, 80, 700]))) for _ in range(40)]
    text = "\n".join(lines)

    found = [re.findall(tokens.TOKEN_PATTERN, p) for p in passages(read(tmp_path, text.encode()))]

    assert all(0 < len(passage) <= 72 for passage in found)
    assert collections.Counter(token for passage in found for token in passage) == (
        collections.Counter(re.findall(tokens.TOKEN_PATTERN, text))
    )


def test_the_smallest_text_that_the_message_asks_for_fills_every_split(tmp_path):
    corpus = read(tmp_path, b"a b " * 360)
    assert [len(rows) for rows in corpus.records.splits.values()] == [8, 1, 1]


def test_the_default_text_is_large_and_its_eval_passages_are_not_trained_on():
    splits = read_corpus().records.splits
    train, held_out = ({row["text"] for row in splits[split]} for split in ("train", "eval"))
    assert len(train) > 1000
    assert not train & held_out


def test_unigram_perplexity():
    assert unigram_perplexity([0, 3, 1], [0, 1, 1]) == pytest.approx(math.sqrt(4 / 3 * 4))
    assert unigram_perplexity([5] * 8, range(8)) == pytest.approx(8)
    assert unigram_perplexity([3, 0], [0, 2]) == pytest.approx(4)
