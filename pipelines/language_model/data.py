"""Cuts a text into passages of at most one sequence each, and works out the score to beat."""

import collections
import functools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_bridge.data.text_file import read_lines
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.language_model import tokens
from tfx_bridge.pipelines.shared.splits import SPLITS, Records, Row

MIN_PASSAGES = 10

_TOKEN = re.compile(tokens.TOKEN_PATTERN)
_PARTS = ("beginning", "middle", "end")


@dataclass(frozen=True)
class Corpus:
    """Rows with a passage as `text`, and the third of the source that it is from as `part`."""

    source: str
    records: Records
    notes: tuple[str, ...] = ()

    def word_counts(self, split: str) -> collections.Counter[str]:
        passages = (str(row["text"]).lower() for row in self.records.splits[split])
        return collections.Counter(word for text in passages for word in _TOKEN.findall(text))

    @functools.cached_property
    def unigram_perplexity(self) -> float:
        """The bar for a blessing, which is needed before Transform has made its vocabulary."""
        train, held_out = self.word_counts("train"), self.word_counts("eval")
        # Transform breaks ties in this order too.
        by_count = sorted(train, key=lambda word: (train[word], word), reverse=True)
        words = [w for w in by_count[: tokens.MAX_WORDS] if train[w] >= tokens.MIN_WORD_COUNT]

        def counts_by_id(counts: collections.Counter[str]) -> list[int]:
            known = [counts[word] for word in words]
            return [*known, counts.total() - sum(known)]

        return unigram_perplexity(counts_by_id(train), counts_by_id(held_out))


def unigram_perplexity(train_counts: Iterable[int], eval_counts: Iterable[int]) -> float:
    """The perplexity of predicting each id by its share of the training tokens.

    An id that occurs only in the eval split counts as seen once.
    """
    pairs = [
        (max(train, 1), held_out)
        for train, held_out in zip(train_counts, eval_counts, strict=True)
        if train or held_out
    ]
    train_total, eval_total = map(sum, zip(*pairs, strict=True))
    log_likelihood = sum(held_out * math.log(train / train_total) for train, held_out in pairs)
    return math.exp(-log_likelihood / eval_total)


def read_corpus(path: Path | None = None, encoding: str | None = None) -> Corpus:
    """Reads a text file, or by default the language reference that comes with Python."""
    source = str(path) if path else "Python's language reference"
    lines, notes = read_lines(path, encoding) if path else (_python_reference(), [])
    passages = list(_passages(lines))
    if len(passages) < MIN_PASSAGES:
        words = sum(len(_TOKEN.findall(passage)) for passage in passages)
        raise BridgeError(
            f"{source} is too small to split into training, validation and eval text: it has "
            f"{words} tokens (words and signs). Use a text of at least "
            f"{MIN_PASSAGES * tokens.SEQUENCE_LENGTH}."
        )
    splits: dict[str, list[Row]] = {split: [] for split in SPLITS}
    for index, passage in enumerate(passages):
        split = "eval" if index % 10 == 9 else "validation" if index % 20 == 4 else "train"
        splits[split].append({"text": passage, "part": _PARTS[index * 3 // len(passages)]})
    corpus = Corpus(source, Records(splits), tuple(notes))
    if max(corpus.word_counts("train").values()) < tokens.MIN_WORD_COUNT:
        raise BridgeError(
            f"No word occurs twice in the training part of {source}, so the vocabulary would be "
            "empty. Use running text, not a list of words."
        )
    return corpus


def _python_reference() -> Iterable[str]:
    from pydoc_data.topics import topics

    paragraphs = (part for topic in topics.values() for part in topic.split("\n\n"))
    # Without the rules under headings and around tables, which are not English.
    lines = (" ".join(re.sub(r"[-=*~+]{4,}|\|", " ", part).split()) for part in paragraphs)
    # Topics share paragraphs, and a repeated one would put training text into the eval split.
    return dict.fromkeys(lines)


def _passages(lines: Iterable[str]) -> Iterator[str]:
    """Joins short lines and cuts long ones. Blank lines make no difference."""
    pieces: list[str] = []
    length = 0
    for line in lines:
        for piece, piece_length in _cut(" ".join(line.split())):
            if length + piece_length > tokens.SEQUENCE_LENGTH:
                yield " ".join(pieces)
                pieces, length = [], 0
            pieces.append(piece)
            length += piece_length
    if pieces:
        yield " ".join(pieces)


def _cut(line: str) -> Iterator[tuple[str, int]]:
    """Yields pieces of at most one sequence, each with its number of tokens."""
    matches: Sequence[re.Match[str]] = list(_TOKEN.finditer(line))
    for start in range(0, len(matches), tokens.SEQUENCE_LENGTH):
        piece = matches[start : start + tokens.SEQUENCE_LENGTH]
        yield line[piece[0].start() : piece[-1].end()], len(piece)
