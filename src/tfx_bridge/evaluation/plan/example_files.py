"""What is known of a job's files: which repeat, whether a bundle counted them, who wrote them."""

import collections
import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from tfx_bridge import storage
from tfx_bridge.bundle import Bundle, provenance
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import Job
from tfx_bridge.examples.grouping_note import load_grouping
from tfx_bridge.examples.parquet import PARTITION
from tfx_bridge.storage import layout
from tfx_bridge.storage.shards import copies_among, is_one_set, numbering_problem, series_of

_NAMES_SHOWN = 5
_SPARK_MARK = re.compile(r"_(SUCCESS|metadata|common_metadata|(committed|started)_\w+)")
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def with_checked_files(job: Job) -> Job:
    """Returns the job with each file once. Its `counted_splits` are filled in."""
    first_names: dict[object, str] = {}
    splits, repeated = {}, []
    for split, source in job.splits.items():
        if not source.count_rows(1):
            raise BridgeError(f"Split {split!r} has no examples, so there is nothing to evaluate.")
        files = []
        for path in source.files:
            if (identity := _identity(path)) in first_names:
                repeated.append(path)
            else:
                first_names[identity] = path
                files.append(path)
        splits[split] = dataclasses.replace(source, files=files)
    notes = [*job.notes, *passed_over(repeated, "each is a file that was already given")]
    job = dataclasses.replace(job, splits=splits)

    if job.bundle and (counted := _bundle_splits(job.bundle, first_names)) is not None:
        whole = {_identity(path) for split in counted for path in job.bundle.files(split)}
        counted = counted if whole == first_names.keys() else []
        return dataclasses.replace(job, counted_splits=counted, are_transformed=True, notes=notes)
    folders = [paths for paths in whole_folders(first_names.values()) if not is_one_set(paths)]
    # Files of one numbered series may be equal by chance.
    copies = [
        b for paths in folders for a, b in copies_among(paths) if series_of(a) != series_of(b)
    ]
    splits = {
        name: dataclasses.replace(source, files=[p for p in source.files if p not in copies])
        for name, source in splits.items()
    }
    notes += passed_over(copies, "each holds the same rows as another file")
    return dataclasses.replace(job, splits=splits, notes=notes)


def whole_folders(files: Iterable[str]) -> list[list[str]]:
    """Returns the files of each folder. Refuses a set of shards with one missing, or a stray."""
    folders = collections.defaultdict(list)
    for path in files:
        folders[storage.parent(path)].append(path)
    for problem in filter(None, map(numbering_problem, folders.values())):
        raise BridgeError(problem)
    return list(folders.values())


def files_under(folder: str) -> tuple[list[str], list[str]]:
    """Returns the files of a folder and of its partitions, and what else is there.

    It refuses any other inner folder that may hold rows.
    """
    files, skipped, plain = [], [], set(storage.files_in(folder))
    for name in storage.names_in(folder):
        path = storage.join(folder, name)
        if name in _TABLE_LOGS:
            raise BridgeError(
                f"{folder} is a {_TABLE_LOGS[name]} table, whose files hold deleted rows too. Read "
                "it with its own library, and pass the rows or write them as plain Parquet."
            )
        if path in plain:
            files += [] if is_a_mark(path) else [path]
        elif name.startswith((".", "_", "beam-temp")) or not storage.names_in(path):
            skipped += [] if name.endswith(".crc") else [path]
        elif PARTITION.fullmatch(name):
            inner, more = files_under(path)
            files, skipped = files + inner, skipped + more
        else:
            raise BridgeError(
                f"The folder {path} lies among the examples, and any rows in it would be left out. "
                "Move it away, or move its files up beside the others."
            )
    return files, skipped


def is_a_mark(path: str) -> bool:
    """Whether it is one of the files that Spark leaves beside its rows."""
    return bool(_SPARK_MARK.fullmatch(storage.name_of(path)))


def note_on_skipped(paths: Sequence[str]) -> list[str]:
    return passed_over(list(dict.fromkeys(paths)), "each is a hidden file or a folder")


def passed_over(paths: Sequence[str], reason: str) -> list[str]:
    """Returns a note that names `paths`, if there are any."""
    more = f" and {len(paths) - _NAMES_SHOWN} more" if len(paths) > _NAMES_SHOWN else ""
    return [f"Not read, since {reason}: {', '.join(paths[:_NAMES_SHOWN])}{more}."] if paths else []


def first_written(files: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each artifact that holds some of `files`, with them, or its sources if grouped."""
    by_artifact = collections.defaultdict(list)
    for path in files:
        by_artifact[storage.parent(storage.parent(storage.location(path)))].append(path)
    for uri, paths in by_artifact.items():
        grouping = load_grouping(uri)
        if grouping is None:
            yield uri, paths
        for source in grouping.source_uris if grouping else ():
            folders = (layout.split_folder(source, split) for split in layout.splits_in(source))
            yield source, [path for folder in folders for path in storage.files_in(folder)]


def are_named_transformed(files: Iterable[str]) -> bool:
    return all(storage.name_of(path).startswith("transformed_examples") for path in files)


def written_by_transform(uri: str) -> bool:
    origin = provenance.origin_of(uri)
    return origin is not None and origin.key == "transformed_examples"


def _identity(path: str) -> object:
    if storage.is_remote(path := storage.location(path)) or not os.path.exists(path):
        return path
    status = os.stat(path)
    # Some mounted buckets give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _bundle_splits(bundle: Bundle, files: dict[object, str]) -> list[str] | None:
    """Returns the splits that `files` are from, or None unless all are in the bundle's folders."""
    folders = {
        _identity(layout.split_folder(uri, split)): split
        for uri in bundle.examples_uris
        for split in bundle.splits
    }
    parents = {storage.parent(storage.location(path)) for path in files.values()}
    found = {folders.get(_identity(parent)) for parent in parents}
    if None in found:
        return None
    splits = sorted(map(str, found))
    counted = {_identity(path) for split in splits for path in bundle.files(split)}
    for identity in files.keys() - counted:
        raise BridgeError(
            f"{files[identity]} is not among the files that the bundle at {bundle.uri} counted. "
            "Move it out of the folder, or run the Bridge again with the cache off."
        )
    return splits
