"""How TFX finds the files of an Examples artifact, and tells what they hold."""

from tfx.components.util.examples_utils import (
    get_file_format,
    get_payload_format_string,
    get_split_file_patterns,
)
