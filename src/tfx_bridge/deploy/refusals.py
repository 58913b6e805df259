"""Refuses, by name and all at once, the nodes that another orchestrator cannot run."""

from collections.abc import Callable, Iterable, Iterator

from tfx_bridge import storage
from tfx_bridge.bundle.pushed import destination_folder
from tfx_bridge.compat.orchestration import BaseNode, ExecutorClassSpec
from tfx_bridge.errors import BridgeError


def refuse_nodes(
    nodes: Iterable[BaseNode], target: str, reasons: Callable[[BaseNode], Iterable[str]]
) -> None:
    """Raises a BridgeError if `reasons` gives any. Each one continues the words "node 'id' "."""
    problems = [f"Node {node.id!r} {reason}" for node in nodes for reason in reasons(node)]
    if problems:
        raise BridgeError(f"This pipeline cannot run on {target}. " + " ".join(problems))


def import_problems(node: BaseNode) -> Iterator[str]:
    """A task starts in a fresh process, and finds its executor by import path."""
    spec = getattr(node, "executor_spec", None)
    if isinstance(spec, ExecutorClassSpec):
        executor = spec.executor_class
        if executor.__module__ == "__main__" or "<locals>" in executor.__qualname__:
            yield (
                "is defined in the running script or inside a function, where a task cannot "
                "import it. Move it to the top level of a module that is installed in the image."
            )


def store_problems(node: BaseNode) -> Iterator[str]:
    for problem in filter(None, map(storage.reach_problem, named_folders(node))):
        yield f"names files that it cannot reach. {problem}"


def named_folders(node: BaseNode) -> Iterator[str]:
    """Yields the places that a node reads or writes though they are not artifacts."""
    if isinstance(folder := node.exec_properties.get("input_base"), str):
        yield folder
    if isinstance(destination := node.exec_properties.get("push_destination"), str):
        yield destination_folder(destination)
