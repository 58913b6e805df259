"""For a value slice that has no rows, finds what the rows say instead."""

import difflib
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfx_bridge.compat.slices import is_value
from tfx_bridge.evaluation.plan.plan import Plan
from tfx_bridge.evaluation.scoring.slicing import Coded

_MOST_BLOCKS, _MOST_VALUES, _SHOWN = 100, 10_000, 3


def near_values(plan: Plan, specs: Iterable[Any]) -> list[dict[str, Any]]:
    """Returns an entry of details.json for each value in `specs` that no row was seen to have."""
    wanted = sorted({pair for spec in specs for pair in spec.feature_values.items()})
    seen: dict[str, set] = {name: set() for name, _ in wanted}
    source = plan.scorer.models[0].source
    blocks = plan.examples.blocks(plan.block_rows, plan.block_bytes) if wanted else iter(())
    for block in map(source.read, itertools.islice(blocks, _MOST_BLOCKS)):
        for name in (n for n in seen if len(seen[n]) < _MOST_VALUES and block.has(n)):
            coded = Coded.of_feature(name, [block])
            seen[name].update(*(coded.distinct[code] for code in np.unique(coded.codes)))
    return [
        {"feature": name, "value": text, "nearest": _nearest(text, values)}
        for name, text in wanted
        if (values := list(map(_plain, seen[name])))
        if not any(is_value(text, each) for each in values)
    ]


def _plain(value: Any) -> Any:
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else value


def _nearest(text: str, values: list[Any]) -> list[str]:
    def likeness(other: str) -> float:
        return difflib.SequenceMatcher(None, text.casefold(), other[:200].casefold()).ratio()

    texts = sorted(str(np.float32(v) if isinstance(v, float) else v) for v in values)
    return sorted(texts, key=likeness, reverse=True)[:_SHOWN]
