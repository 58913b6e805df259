"""The lists of worst examples."""

from collections.abc import Sequence
from typing import NamedTuple

from tfx_bridge.report import text
from tfx_bridge.report.page.limits import Limits
from tfx_bridge.report.results import Results
from tfx_bridge.storage.formats import Json

_LISTS = {"rank": "worst examples", "change_rank": "examples that got worse"}


class ExampleList(NamedTuple):
    title: str
    by_change: bool
    measure: str
    is_sequence: bool
    examples: Sequence[Json]

    @property
    def is_count(self) -> bool:
        return self.measure in ("mistakes", "missed items")


def example_lists(results: Results, outputs: Sequence[Json], limits: Limits) -> list[ExampleList]:
    lists = []
    measured = [output for output in outputs if output["measure"]]
    for output in limits.take(measured, "chart", "model outputs, in the worst examples"):
        title = results.output_title(output["model"], output["output"])
        for rank, noun in _LISTS.items():
            ranked = sorted((e for e in output["examples"] if e[rank]), key=lambda e: e[rank])
            shown = limits.take(ranked, "example", noun + f" of {text.name(title)}" * bool(title))
            if shown or rank == "rank":
                about = output["measure"], output["is_sequence"]
                lists.append(ExampleList(title, rank == "change_rank", *about, shown))
    return lists
