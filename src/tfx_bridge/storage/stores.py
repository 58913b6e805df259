"""Which file systems TensorFlow and Beam can reach."""

import contextlib
from collections.abc import Iterable, Iterator

from tfx_bridge.errors import BridgeError, brief_message
from tfx_bridge.storage.paths import scheme_of


def require_reachable(uri: str, *, by_beam: bool = False) -> None:
    """Refuses a URI whose scheme TensorFlow lacks, or with `by_beam`, Beam."""
    if problem := reach_problem(uri, by_beam=by_beam):
        raise BridgeError(problem)


@contextlib.contextmanager
def explaining_failure(uris: Iterable[str], *, by_beam: bool = False) -> Iterator[None]:
    """For files that only others' code reads, perhaps by its own means: refuses if that fails."""
    try:
        yield
    except Exception as error:
        problems = (reach_problem(uri, by_beam=by_beam) for uri in uris)
        if problem := next(filter(None, problems), None):
            raise BridgeError(f"{problem} The failure was: {brief_message(error)}") from error
        raise


def reach_problem(uri: str, *, by_beam: bool = False) -> str | None:
    scheme = scheme_of(uri)
    lacking = next(_lacking(scheme, by_beam), None) if scheme not in ("", "file") else None
    return lacking and (
        f"{uri} cannot be used: {lacking} has no file system for {scheme}://. Use a gs:// URI, or "
        "mount the store as a folder that every worker sees, or copy the files to one."
    )


def _lacking(scheme: str, by_beam: bool) -> Iterator[str]:
    """Asks each time, since a plug-in adds its schemes when it is imported."""
    import tensorflow as tf

    if scheme not in tf.io.gfile.get_registered_schemes():
        yield "TensorFlow"
    if by_beam:
        from apache_beam.io.filesystem import FileSystem

        if all(each.scheme() != scheme for each in FileSystem.get_all_subclasses()):
            yield "Beam"
