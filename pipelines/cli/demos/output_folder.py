"""The folder that `tfx-bridge demo` works in, which later runs come back to."""

import contextlib
import fcntl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.glob_safe_paths import without_glob_characters
from tfx_bridge.pipelines.locations import Locations
from tfx_bridge.pipelines.shared.splits import SPLITS, Records, file_name


@dataclass(frozen=True)
class OutputFolder:
    root: Path

    @property
    def summary(self) -> Path:
        return self.root / "summary.json"

    @property
    def log(self) -> Path:
        return self.root / "demo.log"

    @property
    def metadata(self) -> Path:
        return self.root / "metadata.sqlite"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Creates the folder, and keeps a second demo out of it meanwhile."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            lock = (self.root / ".lock").open("w")
        except OSError as error:
            raise BridgeError(
                f"Cannot use {self.root} as the output folder: {error.strerror}. "
                "Choose another with --output."
            ) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BridgeError(
                    f"Another demo is running in {self.root}. Wait for it, or choose another "
                    "folder with --output."
                ) from None
            yield

    def stage(self, records: Records) -> Locations:
        """Writes the records unless they are there already, and says where everything goes."""
        root = without_glob_characters(self.root)
        # ExampleGen's cache goes by path, size and time: so name by content, and never rewrite.
        data = root / "data" / records.digest
        if not all((data / file_name(split)).exists() for split in SPLITS):
            records.write(str(data))
        return Locations(
            data_root=str(data),
            pipeline_root=str(root / "artifacts"),
            serving_root=str(root / "serving"),
            metadata_path=str(self.metadata),
        )
