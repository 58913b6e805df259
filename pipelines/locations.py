"""Where a pipeline reads and writes: all that differs between a local run and a remote one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Locations:
    """Local paths or remote URIs.

    Attributes:
        data_root: The folder that `Records.write` filled.
        pipeline_root: Where the components put their artifacts.
        serving_root: Where the Pusher puts blessed models.
        metadata_path: The SQLite file for MLMD, or None where the runner brings its own store.
    """

    data_root: str
    pipeline_root: str
    serving_root: str
    metadata_path: str | None = None
