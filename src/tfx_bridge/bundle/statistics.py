"""Reads statistics in either of TFX's layouts."""

from typing import Any

from google.protobuf.message import DecodeError
from tensorflow_metadata.proto.v0 import statistics_pb2

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.storage import layout


def read_statistics(uri: str) -> Any:
    """Returns the `DatasetFeatureStatisticsList` of an ExampleStatistics artifact.

    Transform's has one dataset, which pools all splits. StatisticsGen's layout, a folder for
    each split, gives datasets named after the splits.
    """
    uri = storage.location(uri)
    pooled = storage.join(uri, layout.STATISTICS_FILE)
    if storage.exists(pooled) or not layout.splits_in(uri):
        return parse_statistics(pooled)
    combined = statistics_pb2.DatasetFeatureStatisticsList()
    for split in layout.splits_in(uri):
        for dataset in parse_statistics(layout.statistics_path(uri, split)).datasets:
            dataset.name = f"{split}/{dataset.name}" if dataset.name else split
            combined.datasets.append(dataset)
    return combined


def parse_statistics(path: str) -> Any:
    fix = "Run the component that wrote it again, with the cache off."
    if not storage.exists(path):
        raise BridgeError(f"The statistics file {path} is gone. {fix}")
    try:
        return statistics_pb2.DatasetFeatureStatisticsList.FromString(storage.read(path))
    except DecodeError as error:
        raise BridgeError(f"The statistics file {path} is damaged. {fix}") from error
