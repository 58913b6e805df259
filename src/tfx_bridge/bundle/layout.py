"""Where things are: in a bundle, and in the TFX artifacts that it points at."""

FORMAT_VERSION = 1
MANIFEST = "bundle.json"
# Alone in its folder, as in a Schema artifact, so that stock code can read it.
SCHEMA_FOLDER = "schema"
SCHEMA = f"{SCHEMA_FOLDER}/schema.pbtxt"
STATISTICS_FOLDER = "statistics"

SPLIT_PREFIX = "Split-"
STATISTICS_FILE = "FeatureStats.pb"
GRAPH_MODEL = "transform_fn/saved_model.pb"
GRAPH_SCHEMA = "transformed_metadata/schema.pbtxt"


def split_folder(uri: str, split: str) -> str:
    return f"{uri}/{SPLIT_PREFIX}{split}"


def statistics_path(uri: str, split: str) -> str:
    return f"{split_folder(uri, split)}/{STATISTICS_FILE}"


def compression(path: str) -> str:
    """Returns a TFRecord file's compression type, by the rule that Beam writes it with."""
    return "GZIP" if path.endswith(".gz") else ""
