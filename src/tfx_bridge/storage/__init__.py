"""Paths and files, local or remote. Reading a local one imports no TensorFlow."""

from tfx_bridge.storage.files import (
    copy_folder,
    exists,
    files_in,
    follow_move,
    glob,
    is_folder,
    make_folder,
    names_in,
    open_bytes,
    read,
    remove,
    remove_folder_markers,
    rename,
    sha256,
    size,
    write,
)
from tfx_bridge.storage.paths import (
    in_cloud_storage,
    is_remote,
    join,
    location,
    name_of,
    only_artifact,
    parent,
)
from tfx_bridge.storage.stores import explaining_failure, reach_problem, require_reachable
