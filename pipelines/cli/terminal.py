"""Keeps the terminal for progress lines while TensorFlow, Beam and TFX write to a log."""

import contextlib
import enum
import os
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from tfx_bridge.errors import BridgeError, root_message
from tfx_bridge.pipelines.cli.formatting import printable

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
        self._stream = stream
        self._is_live = stream.isatty()
        self._step: str | None = None
        self._detail = ""
        self._started = 0.0
        self._finished = threading.Event()
        self._clock: threading.Thread | None = None

    def say(self, text: str) -> None:
        self._write(printable(text) + "\n")

    def start(self, name: str) -> None:
        self._step, self._detail, self._started = f"  {name:<26}", "", time.monotonic()
        self._write(self._step)
        if self._is_live:
            self._finished.clear()
            self._clock = threading.Thread(target=self._keep_time, daemon=True)
            self._clock.start()

    def update(self, detail: str) -> None:
        self._detail = detail

    def finish(self, result: str = "done") -> None:
        if self._step is None:
            return
        if self._clock:
            self._finished.set()
            self._clock.join()
        self._write(self._status(result) + "\n")
        self._step = None

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        self.start(name)
        yield
        self.finish()

    def _keep_time(self) -> None:
        while not self._finished.wait(0.5):
            self._write(f"{self._status('running')}  {self._detail}")

    def _status(self, result: str) -> str:
        redraw = f"\r\x1b[K{self._step}" if self._is_live else ""
        return f"{redraw}{result:<8}{time.monotonic() - self._started:4.0f} s"

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()


@contextlib.contextmanager
def chatter_to(log: Path | None, *, progress_to: int = STDERR) -> Iterator[Terminal]:
    """Sends all output to `log`, or to a temporary file that is kept only after a failure.

    Raises:
        BridgeError: if one is behind whatever error ends the block.
        RunFailed: for any other error but a failed import.
    """
    # Everything here is local work, so Google's libraries need not look for a metadata server.
    os.environ.setdefault("NO_GCE_CHECK", "true")
    path = log or _temporary_log()
    keep = log is not None
    with (
        open(os.dup(progress_to), "w", errors="backslashreplace") as stream,
        path.open("a", encoding="utf-8", errors="backslashreplace") as file,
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
            raise RunFailed(f"{type(error).__name__}: {first_line}\nThe log is {path}") from None
        finally:
            terminal.finish("stopped")
            if not keep:
                path.unlink()


def _temporary_log() -> Path:
    descriptor, name = tempfile.mkstemp(prefix="tfx-bridge-", suffix=".log")
    os.close(descriptor)
    return Path(name)


@contextlib.contextmanager
def _descriptors_redirected(file: TextIO) -> Iterator[None]:
    """Replacing `sys.stderr` would not do: much of the chatter comes from C++."""
    originals = {descriptor: os.dup(descriptor) for descriptor in (STDOUT, STDERR)}

    def flush() -> None:
        sys.stdout.flush()
        sys.stderr.flush()

    flush()
    for descriptor in originals:
        os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        try:
            flush()
        finally:
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)
