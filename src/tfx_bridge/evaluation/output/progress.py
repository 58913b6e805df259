"""Shows how far a long run has come: a bar in a terminal or a notebook, and lines in the log."""

import logging
import sys

import tqdm

_LOG = logging.getLogger("tfx_bridge.evaluation")
_QUIET_SECONDS = 3


class Progress:
    def __init__(self, total_rows: int | None) -> None:
        # A notebook's stream is no terminal, but redraws a line as one does.
        is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._done, self._of = 0, f" of {total_rows:,}" if total_rows else ""
        self._bar = tqdm.tqdm(
            desc="Evaluating",
            total=total_rows,
            unit=" rows",
            unit_scale=True,
            leave=False,
            delay=_QUIET_SECONDS,
            disable=False if is_notebook else None,
        )

    def advance(self, rows: int) -> None:
        self._done += rows
        self._bar.update(rows)
        _LOG.info("Scored %s%s rows", f"{self._done:,}", self._of)

    def close(self) -> None:
        self._bar.close()
