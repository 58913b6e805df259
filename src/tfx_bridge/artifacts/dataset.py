"""The artifact type for what `tfx_bridge.data` saves."""

from tfx.v1.dsl import Artifact


class SavedDataset(Artifact):
    """A dataset or tensors. Pass it to `save_dataset`, `load_dataset` or their tensor twins.

    Saving sets the custom properties `element_spec` and, for a dataset, `row_count`.
    """

    # Vertex AI imports the class by this name, and refuses custom types that declare PROPERTIES.
    TYPE_NAME = "tfx_bridge.SavedDataset"
