"""A split's files: exactly those that the Bridge counted."""

import fnmatch
import glob
import os
from collections.abc import Sequence

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.proto import bundle_pb2
from tfx_bridge.storage import layout


class SplitFiles:
    def __init__(
        self, bundle_uri: str, examples_uris: Sequence[str], split: bundle_pb2.SplitSummary
    ) -> None:
        self._uri = bundle_uri
        folders = [layout.split_folder(uri, split.name) for uri in examples_uris]
        self._sizes: dict[str, dict[str, int]] = {folder: {} for folder in folders}
        self._shards = sorted(split.shards, key=lambda shard: shard.span_index)
        for shard in self._shards:
            self._sizes[folders[shard.span_index]][shard.name] = shard.size_bytes

    def counted(self) -> list[str]:
        """Returns the files, having checked that each is there and has its size."""
        paths = []
        for folder, sizes in self._sizes.items():
            for name, size_bytes in sizes.items():
                paths.append(path := storage.join(folder, name))
                if (found := storage.size(path)) != size_bytes:
                    raise stale(self._uri, path, "is gone" if found is None else "has changed")
        return paths

    def compressions(self) -> list[str]:
        """Returns that of each of `counted`, or none if the bundle is too old to have them."""
        known = all(shard.HasField("compression") for shard in self._shards)
        return [shard.compression for shard in self._shards] if known else []

    def check(self, allow_added: bool) -> None:
        self.counted()
        for folder, sizes in () if allow_added else self._sizes.items():
            for path in storage.files_in(folder):
                if storage.name_of(path) not in sizes:
                    raise self._added(path)

    def patterns(self) -> list[str]:
        """Returns one for each span, since users' code expects as many as TFX gives."""
        self.counted()
        patterns = []
        for folder, sizes in self._sizes.items():
            names = storage.names_in(folder)
            pattern = "*" if len(names) == len(sizes) else _narrowest_pattern(list(sizes))
            for name in fnmatch.filter(names, pattern):
                if name not in sizes:
                    raise self._added(storage.join(folder, name))
            patterns.append(storage.join(glob.escape(folder), pattern))
        return patterns

    def _added(self, path: str) -> BridgeError:
        return BridgeError(
            f"{path} is not among the files that the bundle at {self._uri} counted. Move it out "
            "of the folder."
        )


def stale(bundle_uri: str, path: str, problem: str) -> BridgeError:
    return BridgeError(
        f"The bundle at {bundle_uri} points at {path}, which {problem}. Restore it, or run "
        "Transform and the Bridge again with the cache off."
    )


def _narrowest_pattern(names: Sequence[str]) -> str:
    if len(set(map(len, names))) == 1:
        return "".join(map(_any_of, zip(*names, strict=True)))
    start = _shared_start(names)
    end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
    return f"{glob.escape(start)}*{glob.escape(end)}"


def _shared_start(names: Sequence[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071 (by character is what is wanted)


def _any_of(characters: Sequence[str]) -> str:
    distinct = "".join(sorted(set(characters)))
    if len(distinct) == 1:
        return glob.escape(distinct)
    return f"[{distinct}]" if distinct.isascii() and distinct.isalnum() else "?"
