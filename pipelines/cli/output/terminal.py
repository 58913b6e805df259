"""Keeps the terminal for progress lines while TensorFlow, Beam and TFX write to a log."""

import contextlib
import enum
import functools
import logging
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from tfx_bridge.errors import BridgeError, root_message
from tfx_bridge.pipelines.cli.output.formatting import printable

STDOUT, STDERR = 1, 2


class ExitCode(enum.IntEnum):
    SUCCESS = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_BLESSED = 3
    INTERRUPTED = 130


class RunFailed(Exception):
    """An error that the input does not explain. The message says where the traceback is."""


class Terminal:
    """One line for each step. On a real terminal, the line of the running step keeps time."""

    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream, force_terminal=stream.isatty(), soft_wrap=True)
        self._name, self._detail, self._started = "", "", 0.0
        self._live = Live(
            console=self._console,
            get_renderable=lambda: Text(f"{self._line('running')}  {printable(self._detail)}"),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def say(self, text: str) -> None:
        self._console.out(printable(text), highlight=False)

    def start(self, name: str) -> None:
        self._name, self._detail, self._started = name, "", time.monotonic()
        self._live.start(refresh=True)

    def finish(self, result: str = "done") -> None:
        if self._live.is_started:
            self._live.stop()
            self.say(self._line(result))

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        self.start(name)
        yield
        self.finish()

    @contextlib.contextmanager
    def showing(self, logger_name: str) -> Iterator[None]:
        """Shows a logger's latest message beside the running step."""

        def show(record: logging.LogRecord) -> bool:
            self._detail = record.getMessage()
            return True

        logger = logging.getLogger(logger_name)
        with contextlib.ExitStack() as undo:
            undo.callback(logger.setLevel, logger.level)
            undo.callback(logger.removeFilter, show)
            logger.setLevel(logging.INFO)
            logger.addFilter(show)
            yield

    def _line(self, result: str) -> str:
        return f"  {self._name:<26}{result:<8}{time.monotonic() - self._started:4.0f} s"


@contextlib.contextmanager
def chatter_to(log: Path | None, *, progress_to: int = STDERR) -> Iterator[Terminal]:
    """Sends all output to `log`, or to a temporary file that is kept only after a failure.

    Raises:
        BridgeError: if one is behind whatever error ends the block.
        RunFailed: for any other error but a failed import.
    """
    # Everything here is local work, so Google's libraries need not look for a metadata server.
    os.environ.setdefault("NO_GCE_CHECK", "true")
    keep = log is not None
    temporary = functools.partial(tempfile.NamedTemporaryFile, prefix="tfx-bridge-", delete=False)
    open_log: Any = log.open if log else temporary
    with (
        open(os.dup(progress_to), "w", errors="backslashreplace") as stream,
        open_log(mode="a", encoding="utf-8", errors="backslashreplace") as file,
        _descriptors_redirected(file),
    ):
        terminal = Terminal(stream)
        try:
            yield terminal
        except Exception as error:
            traceback.print_exc(file=file)
            if message := root_message(error):
                raise BridgeError(message) from None
            if isinstance(error, ImportError | BrokenPipeError):
                raise
            keep = True
            first_line = str(error).strip().partition("\n")[0][:300]
            raise RunFailed(
                f"{type(error).__name__}: {first_line}\nThe log is {file.name}"
            ) from None
        finally:
            terminal.finish("stopped")
            if not keep:
                os.unlink(file.name)


@contextlib.contextmanager
def _descriptors_redirected(file: TextIO) -> Iterator[None]:
    """Replacing `sys.stderr` would not do: much of the chatter comes from C++."""
    with contextlib.ExitStack() as undo:
        for descriptor, stream in ((STDOUT, sys.stdout), (STDERR, sys.stderr)):
            stream.flush()
            undo.callback(os.close, original := os.dup(descriptor))
            undo.callback(os.dup2, original, descriptor)
            undo.callback(stream.flush)
            os.dup2(file.fileno(), descriptor)
        yield
