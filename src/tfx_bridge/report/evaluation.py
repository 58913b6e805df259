"""`Evaluation`: what an Evaluator wrote, whether ours or the stock one."""

import collections
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tfx_bridge import storage
from tfx_bridge.compat.imports import require_extra
from tfx_bridge.errors import BridgeError
from tfx_bridge.report import runs
from tfx_bridge.report.folder import Folder
from tfx_bridge.report.results import Results
from tfx_bridge.storage import layout
from tfx_bridge.storage.formats import DETAILS, RESULTS, RESULTS_AS_METRICS, WORST_EXAMPLES, Json

if TYPE_CHECKING:
    import pandas as pd


class Evaluation:
    """The results in one evaluation's folder. A notebook displays it.

    Attributes:
        uri: The folder.
        content: What results.json holds, or would hold.
    """

    def __init__(self, uri: str, content: Json) -> None:
        self.uri = uri
        self.content = content

    @classmethod
    def load(cls, uri: Any) -> "Evaluation":
        """Opens an evaluation, given its path, its URI or its artifact. Writes nothing."""
        folder = Folder(uri)
        if results := folder.results:
            content = results.read(folder.uri)
            if not folder.shards("metrics") or content["source_digest"] == folder.digest():
                return cls(folder.uri, content)
        return cls(folder.uri, _read_tfma_output(folder))

    @property
    def blessed(self) -> bool | None:
        """Whether the thresholds were met, or None if there were none to meet."""
        blessed: bool | None = self.content["verdict"]["blessed"]
        return blessed

    @property
    def reason(self) -> str:
        """Which threshold decided the verdict, in a sentence or two."""
        return str(self.content["verdict"]["reason"])

    def overall(self) -> dict[str, float]:
        """Returns the candidate's numbers over all rows, by name, such as "recall of cat"."""
        results = Results(self.content)
        return results.numbers(results.overall)

    def frame(self, *, per_class: bool = True) -> "pd.DataFrame":
        """Returns what `load_metrics` does."""
        from tfx_bridge.report.frame import tidy_frame

        return tidy_frame(self.content, per_class=per_class)

    def worst_examples(self) -> "pd.DataFrame":
        """Returns the rows that `worst_examples=` collected, worst first. There may be none."""
        from tfx_bridge.report.worst_frame import worst_frame

        return worst_frame(self._worst())

    def drift(self) -> "pd.DataFrame":
        """Returns how far each model's features are from its training data, the most drifted first.

        The columns are `model`, `feature`, `distance` and `drifted`. A model whose record has no
        statistics has no rows.
        """
        from tfx_bridge.report.frame import drift_frame

        return drift_frame(self.content.get("drift", ()))

    def weak_slices(self) -> "pd.DataFrame":
        """Returns what `find_slices=True` found, the worst first. There may be none.

        `kind` is "weak" or "regressed". `value` is the slice's mean loss, and `other` is that of
        all other rows, or the baseline's in the slice. `feature_values` are for a `SlicingSpec`.
        """
        from tfx_bridge.report.frame import weak_frame

        return weak_frame(self.content.get("weak_slices", ()))

    def html(self) -> str:
        """Returns the report: one page that needs no other file and no network."""
        from tfx_bridge.report.page import report_page

        return report_page(self.content, self._worst())

    def __repr__(self) -> str:
        return f"Evaluation(uri={self.uri!r}, blessed={self.blessed}, overall={self.overall()})"

    def _repr_html_(self) -> str:
        from tfx_bridge.report.page import notebook_fragment

        return notebook_fragment(self.content, self._worst())

    def _worst(self) -> list[Json]:
        return WORST_EXAMPLES.read(self.uri)["outputs"] if WORST_EXAMPLES.is_in(self.uri) else []


def load_metrics(uri: Any, *, per_class: bool = True) -> "pd.DataFrame":
    """Returns a frame with one row for each slice, model, output, metric and class.

    Args:
        uri: The evaluation's path, URI or artifact. The stock Evaluator's will do. A list of them,
            or a folder that holds several, adds the columns `run`, `time` and `span`.
        per_class: Whether to include the rows that are about one class.
    """
    from tfx_bridge.report.frame import frame_of_runs

    if not isinstance(uri, list | tuple) and (one := Folder(uri)).is_evaluation:
        return Evaluation.load(one.uri).frame(per_class=per_class)
    found = load_runs(uri if isinstance(uri, list | tuple) else [uri])
    return frame_of_runs([(run, each.frame(per_class=per_class)) for run, each in found])


def load_runs(uris: Sequence[Any]) -> list[tuple[Json, Evaluation]]:
    """Returns each evaluation in or under `uris` after its summary, the oldest first."""
    if not uris:
        raise BridgeError("The list of evaluations is empty.")
    places: list[str] = []
    for folder in map(Folder, uris):
        if not (found := list(runs.evaluations_under(folder.uri))):
            raise folder.no_evaluation()
        places += found
    evaluations = list(map(Evaluation.load, dict.fromkeys(places)))
    summaries = [runs.summary(Results(each.content)) for each in evaluations]
    names = [s["run"] or runs.run_name(e.uri) for s, e in zip(summaries, evaluations, strict=True)]
    uses = collections.Counter(names)
    for summary, name, each in zip(summaries, names, evaluations, strict=True):
        # One pipeline run may have several Evaluators.
        summary["run"] = name if uses[name] == 1 else each.uri
    return sorted(zip(summaries, evaluations, strict=True), key=lambda pair: pair[0]["time"] or "")


def write_report(evaluation_uri: Any) -> str:
    """Writes results.json and report.html beside TFMA's files, and returns the report's path."""
    return storage.join(_written(evaluation_uri).uri, layout.REPORT)


def _written(evaluation_uri: Any) -> Evaluation:
    folder = Folder(evaluation_uri)
    if not folder.shards("metrics") and folder.results:
        evaluation = Evaluation.load(folder.uri)
    else:
        evaluation = Evaluation(folder.uri, _read_tfma_output(folder))
    RESULTS.write(folder.uri, evaluation.content)
    if RESULTS_AS_METRICS in layout.results_in(folder.uri):
        storage.remove(RESULTS_AS_METRICS.path(folder.uri))
    storage.write(folder.path(layout.REPORT), evaluation.html().encode())
    return evaluation


def announce(
    evaluation_uri: str, run: Json, history: Sequence[Json], notes: Sequence[str] = ()
) -> Evaluation:
    """Writes the report of a run that has just ended, and logs its verdict.

    `history` is the baseline's. `notes` come before the run's own.
    """
    details = DETAILS.read(evaluation_uri)
    more = {"run": run, "history": history, "notes": [*notes, *details["notes"]]}
    DETAILS.write(evaluation_uri, details | more)
    evaluation = _written(evaluation_uri)
    verdict = evaluation.content["verdict"]
    outcome = {True: "Blessed", False: "Not blessed", None: "No verdict"}[verdict["blessed"]]
    level = logging.INFO if verdict["blessed"] is None else logging.WARNING
    logging.getLogger("tfx_bridge.evaluation").log(level, "%s: %s", outcome, verdict["reason"])
    return evaluation


def _read_tfma_output(folder: Folder) -> Json:
    if not folder.has_tfma_output:
        raise folder.no_evaluation()
    require_extra("tfx", f"Reading an evaluation that has no current {RESULTS.name}")
    from tfx_bridge.report.reading.results_json import read_content

    return read_content(folder)
