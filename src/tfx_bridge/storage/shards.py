"""Whether a folder's files of examples are all there, and each there once. No TensorFlow."""

import collections
import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfx_bridge.storage import files
from tfx_bridge.storage.paths import is_remote, join, name_of, parent

_NUMBERED = re.compile(r"(.*?)(\d+)-of-(\d+)(.*)", re.DOTALL)
_GZIP_START = b"\x1f\x8b\x08"
_PIECE_BYTES = 1 << 16
# A TFRecord is its length in 8 bytes, two checksums of 4, and its content.
_RECORD_FRAME_BYTES = 16


class _Set(NamedTuple):
    """The shards `<prefix><index>-of-<total><suffix>`."""

    prefix: str
    total: str
    suffix: str


def shard_problem(paths: Sequence[str], *, one_writer: bool = False) -> str | None:
    """Returns what is wrong with one folder's files, with the fix, or None.

    That is a numbered shard that is gone, or a file that repeats another. A shard that exists and
    is only left out of `paths` is no problem.

    Args:
        paths: Files of one folder.
        one_writer: Whether one component wrote the folder, so that any file beside its numbered
            shards is a stray, whatever it holds. Hidden files are then strays only if they are
            copies.
    """
    is_plain = is_one_set(paths) and not any(name_of(path).startswith(".") for path in paths)
    return (None if is_plain else copy_problem(paths)) or numbering_problem(paths, one_writer)


def numbering_problem(paths: Sequence[str], one_writer: bool = False) -> str | None:
    """Names a numbered shard that is gone, or a stray beside the shards, or returns None."""
    visible = [path for path in paths if not name_of(path).startswith(".")]
    sets = _numbered_sets(visible)
    missing = (_missing(*each) for each in sets.items())
    return _stray(visible, sets, one_writer) or next(filter(None, missing), None)


def folder_problem(folder: str) -> str | None:
    """Returns the `shard_problem` of a folder that one component wrote, hidden files and all."""
    paths = (join(folder, name) for name in files.names_in(folder))
    return shard_problem([path for path in paths if not files.is_folder(path)], one_writer=True)


def real_path(path: str) -> str:
    """Returns what is equal for two ways to name one file or folder."""
    return path if is_remote(path) else os.path.realpath(path)


def is_one_set(paths: Sequence[str]) -> bool:
    """Whether the files are numbered shards of one set, as Beam writes them."""
    return [len(members) for members in _numbered_sets(paths).values()] == [len(paths)]


def copy_problem(paths: Sequence[str]) -> str | None:
    """Names two files that hold the same rows, however they are compressed, or returns None."""
    for first, second in copies_among(paths):
        return (
            f"{second} holds the same rows as {name_of(first)}, so they would count twice. Move "
            "the stray copy out of the folder."
        )
    return None


def series_of(path: str) -> str:
    return re.sub(r"\d+", "0", path)


def copies_among(paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields a file, and one with a longer name that holds the same rows."""
    for alike in _collisions(paths, _start):
        start = next(_content(alike[0]), b"")
        if not start:
            continue
        one_row = len(start) == int.from_bytes(start[:8], "little") + _RECORD_FRAME_BYTES
        for same in _collisions(alike, _digest):
            # Rows may be equal by chance, and so may files of one row in a numbered series.
            if not one_row or len(set(map(series_of, same))) > 1:
                first, *others = sorted(same, key=lambda path: (len(path), path))
                yield from ((first, other) for other in others)


def _numbered_sets(paths: Iterable[str]) -> dict[_Set, dict[str, str]]:
    """Each set's files, by the text of their index."""
    sets: dict[_Set, dict[str, str]] = collections.defaultdict(dict)
    for path in paths:
        if match := _NUMBERED.fullmatch(name_of(path)):
            sets[_Set(match[1], match[3], match[4])][match[2]] = path
    return sets


def _missing(shards: _Set, members: dict[str, str]) -> str | None:
    total, indices, some = int(shards.total), set(map(int, members)), min(members.values())
    # Beam counts from 0, and some other writers from 1.
    first = int(total in indices and 0 not in indices)
    for index, path in members.items():
        if int(index) >= first + total or len(indices) < len(members):
            return f"{path} is not one of {total} numbered shards. Move it out of the folder."
    for number in range(first, first + total):
        name = f"{shards.prefix}{number:0{min(map(len, members))}}-of-{shards.total}{shards.suffix}"
        if number not in indices and not files.exists(path := join(parent(some), name)):
            return (
                f"The shard {path} is missing from a set of {total}. Restore it, or write the "
                "examples again: in a pipeline, run their producer with the cache off."
            )
    return None


def _stray(paths: Sequence[str], sets: dict[_Set, dict[str, str]], one_writer: bool) -> str | None:
    # The likeliest original is a whole set with plain names.
    ranked = sorted(sets, key=lambda s: (len(sets[s]) != int(s.total), len(s.prefix + s.suffix)))
    for main in ranked:
        # One name in two sets is left over from another write, whoever wrote the folder.
        rivals = (p for each in sets if each.prefix == main.prefix for p in sets[each].values())
        if strays := set(paths if one_writer else rivals) - set(sets[main].values()):
            return (
                f"{min(strays)} is a stray beside the shards {main.prefix}*-of-{main.total}"
                f"{main.suffix}. Move it out of the folder."
            )
    return None


def _collisions(paths: Sequence[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    groups = collections.defaultdict(list)
    for path in paths if len(paths) > 1 else ():
        groups[key(path)].append(path)
    return [group for group in groups.values() if len(group) > 1]


def _start(path: str) -> bytes:
    return hashlib.sha256(next(_content(path), b"")).digest()


def _digest(path: str) -> bytes:
    digest = hashlib.sha256()
    for piece in _content(path):
        digest.update(piece)
    return digest.digest()


def _content(path: str) -> Iterator[bytes]:
    """Yields a file's bytes, inflated. Damage ends them: it is for the reader to report."""
    with files.open_bytes(path) as file:
        is_gzip = file.read(len(_GZIP_START)) == _GZIP_START
        file.seek(0)
        stream = gzip.GzipFile(fileobj=file, mode="rb") if is_gzip else file
        try:
            while piece := stream.read(_PIECE_BYTES):
                yield piece
        except (EOFError, gzip.BadGzipFile, zlib.error):
            return
