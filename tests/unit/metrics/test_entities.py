"""`EntityF1` against seqeval, on seeded sequences of any tags in any order."""

import numpy as np
import pytest
from pytest import approx
from seqeval import scheme as schemes
from seqeval.metrics import classification_report

from tfx_bridge.errors import BridgeError
from tfx_bridge.metrics import EntityF1, Need, Outcomes

SCHEMES = {
    "BIO": ("BI", schemes.IOB2),
    "BIOES": ("BIES", schemes.IOBES),
    "BILOU": ("BILU", schemes.BILOU),
}
MEASURES = {"f1": "f1-score", "precision": "precision", "recall": "recall"}


def measured(metric, names, gold, guess, weights=None):
    counted = np.array(list(map(len, gold)))
    actual, predicted = (
        np.array([names.index(t) for row in rows for t in row], int) for rows in (gold, guess)
    )
    ones, columns = np.ones(len(actual)), {Need.ACTUAL: actual, Need.PREDICTED: predicted}
    outcomes = Outcomes(
        counted, 0 * counted, 0 * counted, ones, ones, actual, columns, class_names=names
    )
    state = metric.from_batch(outcomes, ones if weights is None else np.array(weights))
    return {"f1": metric.compute(state), **metric.parts(state)}


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("mode", ["lenient", "strict"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_equals_seqeval(scheme, mode, seed):
    random, (prefixes, theirs) = np.random.default_rng(seed), SCHEMES[scheme]
    types = ["PER", "WORK-OF-ART", "LOC"][: 1 + seed % 3]
    names = tuple(
        random.permutation(["O", *(f"{p}-{t}" for p in prefixes for t in types)]).tolist()
    )
    gold = [random.choice(names, size).tolist() for size in random.integers(9, size=40)]
    guess = [[random.choice(names) if random.random() < 0.25 else t for t in row] for row in gold]
    ours = measured(EntityF1(scheme if seed % 2 else None, mode), names, gold, guess)

    if mode == "lenient":
        # seqeval's lenient mode knows BILOU only under BIOES's letters.
        letters = {"L": "E", "U": "S"}
        gold, guess = (
            [[letters.get(t[0], t[0]) + t[1:] for t in r] for r in rows] for rows in (gold, guess)
        )
    options = {"mode": "strict", "scheme": theirs} if mode == "strict" else {}
    report = classification_report(gold, guess, output_dict=True, zero_division=0, **options)
    expected = {name: report["micro avg"][their] for name, their in MEASURES.items()}
    for kind in report.keys() & set(types):
        expected |= {f"{kind}/{name}": report[kind][their] for name, their in MEASURES.items()}
    assert ours == approx(expected)


def test_a_weight_of_zero_is_passed_over_and_an_entity_weighs_what_its_start_does():
    names = ("O", "B-PER", "I-PER", "X")
    gold = [["B-PER", "X", "I-PER"], ["B-PER"]]
    guess = [["B-PER", "O", "I-PER"], ["X"]]
    found = measured(EntityF1(mode="strict"), names, gold, guess, [3, 0, 5, 1])
    assert (found["precision"], found["recall"]) == (1, 0.75)
    with pytest.raises(BridgeError, match=r"'X', which is no tag"):
        measured(EntityF1(), names, gold, guess)


@pytest.mark.parametrize(
    ("arguments", "names", "message"),
    [
        ({"scheme": "BIOS"}, (), "'BIOS'.*'BIOES'"),
        ({"mode": "exact"}, (), "'lenient', 'strict'"),
        ({}, ("0", "1"), "class_names="),
        ({"scheme": "BIO"}, ("O", "S-PER"), "Correct scheme"),
    ],
)
def test_a_mistake_is_refused(arguments, names, message):
    with pytest.raises(BridgeError, match=message):
        EntityF1(**arguments).check_classes(names)
