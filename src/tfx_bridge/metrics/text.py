"""TFMA's metrics of generated text, as numbers that take thresholds, baselines and intervals.

They use the libraries that TFMA does, which are imported only when one is built.
"""

import abc
import functools
import itertools
import json
from collections.abc import Iterator, Sequence

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.metrics.metric import Direction, Level, Metric, ratio
from tfx_bridge.metrics.outcomes import Need, Outcomes


class _OfText(Metric[np.ndarray]):
    """The state is the rows' weight, then the weighted sums of `size` statistics of a row."""

    direction, level, needs = Direction.HIGHER_IS_BETTER, Level.ROW, Need.TEXT
    size: int

    @abc.abstractmethod
    def statistics(self, generated: str, references: list[str]) -> Sequence[float]: ...

    def empty(self) -> np.ndarray:
        return np.zeros(1 + self.size)

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        state = self.empty()
        for weight, generated, references in _rows(outcomes, weights):
            state += np.multiply(weight, [1, *self.statistics(generated, references)])
        return state


class ExactMatch(_OfText):
    """The share of rows whose whole output is a reference."""

    name, size = "exact_match", 1

    def __init__(self, convert_to: str | None = None) -> None:
        if convert_to not in (None, "json"):
            raise BridgeError(f'convert_to must be "json" or unset, not {convert_to!r}.')
        self.convert_to = convert_to

    def statistics(self, generated: str, references: list[str]) -> Sequence[float]:
        if not self.convert_to:
            return [generated in references]
        try:
            expected = list(map(json.loads, references))
        except json.JSONDecodeError as error:
            raise BridgeError(
                f"ExactMatch met a label that is not JSON ({error}). Leave convert_to out."
            ) from None
        try:
            return [json.loads(generated) in expected]
        except json.JSONDecodeError:
            return [False]

    def compute(self, state: np.ndarray) -> float:
        return ratio(state[1], state[0])


class Bleu(_OfText):
    """sacreBLEU's score of all rows together, from 0 to 100."""

    name, size = "BLEU", 10

    def __init__(
        self,
        lowercase: bool = False,
        force: bool = False,
        tokenize: str = "13a",
        smooth_method: str = "exp",
        smooth_value: float | None = None,
        use_effective_order: bool = False,
    ) -> None:
        from sacrebleu.metrics import BLEU

        if tokenize not in BLEU.TOKENIZERS or smooth_method not in BLEU.SMOOTH_DEFAULTS:
            raise BridgeError(
                f"tokenize must be one of {list(BLEU.TOKENIZERS)}, and smooth_method one of "
                f"{list(BLEU.SMOOTH_DEFAULTS)}."
            )
        self._score = functools.partial(
            BLEU.compute_bleu,
            smooth_method=smooth_method,
            smooth_value=smooth_value,
            effective_order=use_effective_order,
        )
        self._bleu = BLEU(lowercase, force, tokenize, effective_order=True)

    def statistics(self, generated: str, references: list[str]) -> Sequence[float]:
        own = self._bleu.sentence_score(generated, references)
        return [own.sys_len, own.ref_len, *own.counts, *own.totals]

    def compute(self, state: np.ndarray) -> float:
        weight, length, expected, *grams = state.tolist()
        # It takes whole lengths, and uses only their ratio.
        lengths = round(length / (weight or 1) * 2**40), round(expected / (weight or 1) * 2**40)
        score = self._score(grams[:4], grams[4:], *lengths)
        return score.score if weight else float("nan")


class Rouge(_OfText):
    """The mean F-measure against each row's best reference. Its parts are precision and recall."""

    size = 3

    def __init__(
        self, rouge_type: str, use_stemmer: bool = False, split_summaries: bool = False
    ) -> None:
        from rouge_score.rouge_scorer import RougeScorer

        self.name = self._type = rouge_type  # type: ignore[misc]
        self._scorer = RougeScorer([rouge_type], use_stemmer, split_summaries)
        try:
            self.statistics("a", ["a"])
        except LookupError:
            raise BridgeError(
                "split_summaries needs NLTK's punkt data. Install it, or put each sentence on a "
                "line of its own and leave split_summaries out."
            ) from None

    def statistics(self, generated: str, references: list[str]) -> Sequence[float]:
        return self._scorer.score_multi(references, generated)[self._type]

    def compute(self, state: np.ndarray) -> float:
        return ratio(state[3], state[0])

    def parts(self, state: np.ndarray) -> dict[str, float]:
        return {"precision": ratio(state[1], state[0]), "recall": ratio(state[2], state[0])}

    def part_names(self, class_names: Sequence[str]) -> list[str]:
        return list(self.parts(self.empty()))


def _rows(outcomes: Outcomes, weights: np.ndarray) -> Iterator[tuple[float, str, list[str]]]:
    """A row weighs its positions' mean."""
    positions = zip(weights.tolist(), *outcomes.text.T.tolist(), strict=True)
    for count in filter(None, outcomes.counted.tolist()):
        own, references, generated = zip(*itertools.islice(positions, count), strict=True)
        if any(own):
            yield sum(own) / count, generated[0], [r for r in references if r is not None]
