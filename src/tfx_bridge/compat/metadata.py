"""MLMD's listings a page at a time. Its client asks for everything, and gRPC stops at 4 MiB."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from ml_metadata import errors
from ml_metadata.proto import metadata_store_service_pb2 as service

# MLMD gives no more than this.
_PAGE_SIZE = 100


def pages_of_artifacts(store: Any, type_name: str) -> Iterator[list[Any]]:
    return _pages(store, "GetArtifactsByType", "artifacts", type_name=type_name)


def contexts_of_type(store: Any, type_name: str) -> Iterator[Any]:
    return chain.from_iterable(_pages(store, "GetContextsByType", "contexts", type_name=type_name))


def executions_in_context(store: Any, context_id: int) -> Iterator[Any]:
    pages = _pages(store, "GetExecutionsByContext", "executions", context_id=context_id)
    return chain.from_iterable(pages)


def in_pieces(get: Callable[[Sequence[int]], list[Any]], ids: Sequence[int]) -> Iterator[list[Any]]:
    """Yields what one of the store's methods gives for `ids`, asking for a few at a time."""
    start, size = 0, _PAGE_SIZE
    while start < len(ids):
        try:
            found = get(ids[start : start + size])
        except errors.ResourceExhaustedError:
            if not (size := size // 2):
                raise
            continue
        start += size
        yield found


def _pages(store: Any, method: str, field: str, **query: Any) -> Iterator[list[Any]]:
    """Yields pages, with the highest ids first. One that is too large is asked for at half size."""
    options = {"max_result_size": _PAGE_SIZE, "order_by_field": {"field": "ID", "is_asc": False}}
    request = getattr(service, f"{method}Request")(options=options, **query)
    while True:
        response = getattr(service, f"{method}Response")()
        try:
            store._call(method, request, response)
        except errors.ResourceExhaustedError:
            request.options.max_result_size //= 2
            if not request.options.max_result_size:
                raise
            continue
        yield list(getattr(response, field))
        if not response.next_page_token:
            return
        request.options.next_page_token = response.next_page_token
