"""The search itself, given each row's loss."""

import functools
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import slice_simulations as simulations
from benchmarks.slice_simulations import CASES, features_of, slices_in, tally_of
from tfx_bridge.evaluation.search import tables
from tfx_bridge.evaluation.search.findings import Findings
from tfx_bridge.evaluation.search.profiles import NumberProfile, roundest

ROWS = 30_000


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def frame(random):
    return features_of(random, ROWS)


def names(found, kind="weak"):
    return [each["slice"] for each in found if each["kind"] == kind]


@pytest.mark.parametrize("case", CASES)
def test_noise_shows_nothing(case):
    assert (
        sum(bool(simulations.run(CASES[case], s, 1500, is_planted=False)) for s in range(20)) <= 1
    )


@pytest.mark.parametrize("case", CASES)
def test_a_planted_slice_comes_first_and_alone(case):
    found = simulations.run(CASES[case], 0, 100_000, is_planted=True)
    assert simulations.is_planted_first(found)
    assert len(found) == 1


def test_losses_that_only_spread_more_are_no_finding(frame, random):
    spread = np.where(frame.plan == "a", 1, 0.1)
    new, old = (10 + spread * random.normal(size=ROWS) for _ in range(2))
    assert slices_in(frame, new, old) == []


def test_one_heavy_row_makes_no_slice_and_a_huge_loss_hides_none(frame, random):
    loss, weight = random.exponential(size=ROWS), np.ones(ROWS)
    loss[0], weight[0] = 20, 1e4
    assert slices_in(frame, loss, weight=weight) == []
    loss = np.where(frame.hour == 5, 2, 1) * random.exponential(size=ROWS)
    loss[np.flatnonzero(frame.hour == 5)[0]] = 1e9
    assert names(slices_in(frame, loss)) == ["hour = 5"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("tip != tip", "tip is missing"),
        ("x0 < -1", "x0 < -1"),
        ("-0.5 <= x0 < 0", "-0.5 ≤ x0 < 0"),
        ("hour >= 22", "hour ≥ 22"),
        ("city == '14'", "city = 14"),
        ("city == '1' and tip != tip", "city = 1 and tip is missing"),
        ("plan == 'b' and hour < 6", "hour < 6 and plan = b"),
    ],
)
def test_each_kind_of_condition_is_named_with_no_idle_one(frame, random, query, expected):
    inside = frame.eval(query).to_numpy()
    loss = np.where(inside, 3, 1) * random.exponential(size=ROWS)
    (found,) = slices_in(frame, loss)
    assert (found["slice"], found["rows"]) == (expected, inside.sum())
    assert found["value"] == pytest.approx(loss[inside].mean())
    assert found["other"] == pytest.approx(loss[~inside].mean())
    assert found["share_of_loss"] == pytest.approx(loss[inside].sum() / loss.sum())
    interval = stats.t.interval(0.95, inside.sum() - 1, found["value"], stats.sem(loss[inside]))
    assert (found["lower"], found["upper"]) == pytest.approx(interval, rel=0.02)


def test_a_common_number_is_a_slice_of_its_own(frame, random):
    frame["toll"] = np.where(random.random(ROWS) < 0.4, 0, random.lognormal(size=ROWS))
    noise = random.exponential(size=ROWS)
    assert names(slices_in(frame, noise * (1 + (frame.toll == 0).to_numpy()))) == ["toll = 0"]
    assert names(slices_in(frame, noise * (1 + (frame.toll > 0).to_numpy()))) == ["toll > 0"]


def test_one_whole_number_among_many_is_found(frame, random):
    frame["store"] = random.integers(0, 200, ROWS)
    loss = np.where(frame.store == 77, 4, 1) * random.exponential(size=ROWS)
    assert names(slices_in(frame, loss)) == ["store = 77"]


def test_copies_are_left_out_and_other_causes_are_not(frame, random):
    frame["copy"], frame["noisy"] = frame.x0 * 10, frame.x0 + 0.3 * random.normal(size=ROWS)
    level = 1 + (frame.x0 >= 1) + 2 * frame.city.isin(["7", "9"])
    found = names(slices_in(frame, level.to_numpy() * random.exponential(size=ROWS)))
    assert sorted(found) == ["city = 7", "city = 9", "x0 ≥ 1"]


def test_a_much_worse_part_of_a_weak_slice_is_listed_too(frame, random):
    level = 1 + (frame.plan == "a") * (2 + 6 * (frame.hour == 3))
    found = names(slices_in(frame, level.to_numpy() * random.gamma(8, size=ROWS)))
    assert found == ["plan = a", "hour = 3 and plan = a"]


def test_a_slice_has_regressed_only_if_it_is_worse_than_before_and_than_the_rest(frame, random):
    old, noise = (random.exponential(size=ROWS) for _ in range(2))
    inside = (frame.plan == "d").to_numpy()
    assert names(slices_in(frame, 1.5 * noise, old), "regressed") == []
    assert names(slices_in(frame, np.where(inside, 0.9, 0.5) * noise, old), "regressed") == []
    new = np.where(inside, 1.3, 0.5) * noise
    (found,) = (each for each in slices_in(frame, new, old) if each["kind"] == "regressed")
    assert found["slice"] == "plan = d"
    assert (found["value"], found["other"]) == pytest.approx(
        (new[inside].mean(), old[inside].mean())
    )
    assert found["lower"] < found["value"] - found["other"] < found["upper"]


def test_equal_models_and_perfect_ones_show_nothing(frame, random):
    loss = random.exponential(size=ROWS)
    assert slices_in(frame, loss, loss + 1e-9 * (frame.plan == "a").to_numpy()) == []
    assert slices_in(frame, loss, loss - 1e-9 * (frame.plan == "a").to_numpy()) == []
    assert slices_in(frame, np.zeros(ROWS), np.zeros(ROWS)) == []
    assert slices_in(frame, np.full(ROWS, 0.1), np.full(ROWS, 0.3)) == []


def test_rows_that_repeat_are_still_evidence(random):
    frame = pd.DataFrame({name: random.choice(list("xyz"), 200_000) for name in "ab"})
    draws = random.random(len(frame))
    assert slices_in(frame, 1.0 * (draws < 0.1)) == []
    mistakes = draws < np.where((frame.a == "x") & (frame.b == "y"), 0.2, 0.1)
    assert names(slices_in(frame, 1.0 * mistakes)) == ["a = x and b = y"]


@pytest.mark.parametrize("rows", [20_000, 200_000])
def test_related_rows_show_slices_only_without_their_key(random, rows):
    frame, keys = features_of(random, rows, users=100), np.arange(rows) // 100
    loss = random.lognormal(0, 0.7, rows)[keys] * random.exponential(size=rows)
    assert slices_in(frame, loss)
    assert slices_in(frame, loss, keys=keys) == []
    loss *= np.where(frame.hour < 4, 3, 1)
    (found,), plain = slices_in(frame, loss, keys=keys), slices_in(frame, loss)[0]
    assert found["slice"] == plain["slice"] == "hour < 4"
    assert found["upper"] - found["lower"] > 1.5 * (plain["upper"] - plain["lower"])


@pytest.mark.parametrize("has_keys", [False, True])
def test_the_result_is_the_same_in_any_order_and_the_state_stops_growing(random, has_keys):
    rows = 600_000
    frame, weight = features_of(random, rows)[["x0", "hour", "plan", "city"]], random.random(rows)
    weight[: rows // 2] = 1
    old = random.lognormal(size=rows) * np.where((frame.x0 < -1) & (frame.plan == "a"), 2, 1)
    new = old * random.lognormal(0, 0.3, rows) * np.where(frame.hour == 7, 1.3, 1)
    keys = np.arange(rows) // 3 if has_keys else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_MOST_WAITING", rows)
        whole = tally_of(frame, new, old, weight, keys)

    def added_up(order, workers):
        pieces = (whole.waiting[0].take(each) for each in np.array_split(order, 300))
        tallies = [tables.Tally(whole.features, has_keys, [each]) for each in pieces]
        shares = (tallies[at::workers] for at in range(workers))
        sent = (pickle.loads(pickle.dumps(functools.reduce(operator.add, e))) for e in shares)
        return functools.reduce(operator.add, sent)

    first, second = added_up(np.arange(rows), 1), added_up(random.permutation(rows), 3)
    assert all(sum(len(each.weight) for each in t.waiting) <= 2**17 for t in (first, second))
    found, again, in_memory = (
        pd.DataFrame(Findings(e).slices(0.025)) for e in (first, second, whole)
    )
    assert set(found.slice) == {"plan = a and x0 < -1", "hour = 7"}
    pd.testing.assert_frame_equal(again, found, rtol=1e-9)
    # Past the rows that can wait, related rows are held in folds.
    exact = found.columns.drop(["lower", "upper"] if has_keys else [])
    pd.testing.assert_frame_equal(in_memory[exact][:3], found[exact][:3], rtol=1e-9)


def test_among_many_features_those_that_show_are_paired(random):
    frame = pd.DataFrame({f"x{at:03}": random.normal(size=ROWS) for at in range(120)})
    loss = np.where((frame.x100 >= 1) & (frame.x119 < 0), 2, 1) * random.exponential(size=ROWS)
    assert names(slices_in(frame, loss)) == ["x100 ≥ 1 and x119 < 0"]


@pytest.mark.parametrize("seed", range(12))
def test_a_profile_does_not_depend_on_the_order_or_the_blocks(seed):
    random = np.random.default_rng(seed)
    numbers = random.standard_cauchy(5000) * 10.0 ** random.integers(-5, 12)
    numbers = [numbers, numbers.astype(np.float32), numbers.astype(int), numbers.round()][seed % 4]
    whole = NumberProfile.of(numbers, 200)
    blocks = np.array_split(random.permutation(numbers), 1 + 3 * seed)
    merged = functools.reduce(operator.add, (NumberProfile.of(each, 200) for each in blocks))
    assert whole.counts.sum() == 5000 and len(whole.keys) <= 200
    for each in ("keys", "counts", "are_unique", "dropped_bits"):
        assert np.array_equal(getattr(merged.in_order(), each), getattr(whole.in_order(), each))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (17.3, 24.9, 20),
        (-1, 3, 0),
        (0, 0.72, 0.5),
        (2, 3, 3),
        (-0.31, -0.27, -0.3),
        (0.6, 0.7, 0.7),
    ],
)
def test_the_roundest_number_in_a_range(low, high, expected):
    assert roundest(low, high) == expected


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_largest_float_may_stand_for_no_value(random, kind, sign):
    is_blank = random.random(ROWS) < 0.2
    depth = np.where(is_blank, sign * np.finfo(kind).max, random.normal(size=ROWS)).astype(kind)
    loss = (1 + is_blank) * random.exponential(size=ROWS)
    (found,) = slices_in(pd.DataFrame({"depth": depth}), loss)
    assert found["rows"] == is_blank.sum()


def test_what_two_conditions_leave_over_is_not_blamed_on_a_large_slice(random):
    rows = 400_000
    sizes = {"zone": 6, "fare": 5, "card": 2}
    frame = pd.DataFrame({name: random.integers(size, size=rows) for name, size in sizes.items()})
    inside = frame.eval("zone == 2 and not (fare == 4 and card == 1)").to_numpy()
    found = slices_in(frame, (1 + inside) * random.gamma(8, size=rows))
    assert all("zone = 2" in each for each in names(found))
