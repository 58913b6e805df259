"""How often the search for weak slices finds what was planted, and anything where nothing was."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import print_table
from tfx_bridge.evaluation.collectors.row_results import RegressionErrors
from tfx_bridge.evaluation.collectors.weak_slices import FALSE_ALARMS
from tfx_bridge.evaluation.search import bins, columns
from tfx_bridge.evaluation.search.findings import Findings
from tfx_bridge.evaluation.search.tables import Coded, Tally
from tfx_bridge.examples.hashing import hashes
from tfx_bridge.examples.table_rows import TableRows


class Case(NamedTuple):
    """`draw` gives a loss for each row. With `users`, each has that many rows and its own level."""

    draw: Callable[[Any, int], np.ndarray]
    is_weighted: bool = False
    users: int = 0


CASES = {
    "Exponential": Case(lambda random, n: random.exponential(size=n)),
    "Squared normal": Case(lambda random, n: random.normal(size=n) ** 2),
    "Mistakes, 10% of rows": Case(lambda random, n: 1.0 * (random.random(n) < 0.1)),
    "Lognormal, sigma 1": Case(lambda random, n: random.lognormal(size=n)),
    "Lognormal, sigma 2": Case(lambda random, n: random.lognormal(0, 2, n)),
    "Pareto, no variance": Case(lambda random, n: random.pareto(1.5, n)),
    "Exponential, lognormal weights": Case(lambda r, n: r.exponential(size=n), is_weighted=True),
    "Exponential, 10 rows a user": Case(lambda r, n: r.exponential(size=n), users=10),
}


def tally_of(
    frame: pd.DataFrame, new: Any, old: Any = None, weight: Any = None, keys: Any = None
) -> Tally:
    """Does what the Evaluator does with these losses."""
    rows = TableRows(pa.Table.from_pandas(frame), np.arange(len(frame)))
    features = [
        each
        for name, column in rows.columns.items()
        for each in bins.bins_for(name, columns.profile_of(column, True), is_category=False)
    ]
    targets = {(RegressionErrors, False): new}
    targets |= {} if old is None else {(RegressionErrors, True): new - old}
    coded = Coded(
        columns.codes_of(features, rows),
        np.ones(len(frame)) if weight is None else weight,
        hashes(np.zeros(len(frame), int) if keys is None else keys),
        targets,
    )
    return Tally(features, keys is not None, [coded]).bounded()


def slices_in(*arguments: Any, **named: Any) -> list[dict[str, Any]]:
    return Findings(tally_of(*arguments, **named)).slices(FALSE_ALARMS)


def features_of(random: Any, rows: int, users: int = 0) -> pd.DataFrame:
    """With `users`, `plan` and `x0` are a user's, and the same in all its rows."""
    own = np.arange(rows) // (users or 1)
    return pd.DataFrame(
        {
            "x0": random.normal(size=rows)[own],
            **{f"x{at}": random.lognormal(size=rows) for at in range(1, 6)},
            "hour": random.integers(0, 24, rows),
            "tip": np.where(random.random(rows) < 0.2, np.nan, random.random(rows)),
            "plan": random.choice(list("abcde"), rows)[own],
            "city": (random.zipf(1.3, rows) % 100).astype(str),
        }
    )


def run(case: Case, seed: int, rows: int, *, is_planted: bool) -> list[dict[str, Any]]:
    """A planted slice has 2% of the rows, and twice the loss in both models."""
    random = np.random.default_rng(seed)
    frame, keys = features_of(random, rows, case.users), np.arange(rows) // (case.users or 1)
    inside = ((frame.x1 >= 3.6) & (frame.plan == "c")).to_numpy() & is_planted

    def losses() -> np.ndarray:
        level = random.lognormal(0, 0.7, rows)[keys] if case.users else 1
        loss = case.draw(random, rows) * level
        is_count = np.isin(loss, (0, 1)).all()
        doubled = np.maximum(loss, random.random(rows) < 1 / 9) if is_count else 2 * loss
        return np.where(inside, doubled, loss)

    weight = random.lognormal(size=rows) if case.is_weighted else None
    return slices_in(frame, losses(), losses(), weight, keys if case.users else None)


def is_planted_first(found: list[dict[str, Any]]) -> bool:
    first = found[0]["feature_values"] if found else {}
    return first.keys() == {"plan", "x1"} and first["plan"] == "c"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    seeds, table = range(parser.parse_args().runs), []
    for name, case in CASES.items():
        alarms = [
            sum(bool(run(case, seed, rows, is_planted=False)) for seed in seeds)
            for rows in (2000, 100_000)
        ]
        planted = [run(case, seed, 100_000, is_planted=True) for seed in seeds]
        more = sum(len(each) > 1 for each in planted)
        table.append([name, *alarms, sum(map(is_planted_first, planted)), more])
    header = ["Alarms in 2,000 rows", "In 100,000", "Planted slice first", "Any second slice"]
    print_table([f"Losses, {len(seeds)} runs", *header], table)


if __name__ == "__main__":
    main()
