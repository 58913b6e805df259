"""The artifact type that the Bridge publishes."""

from tfx.v1.dsl import Artifact


class TransformBundle(Artifact):
    """A manifest of one Transform run's outputs. `Bundle.load(artifact.uri)` opens it."""

    # Vertex AI imports the class by this name, and refuses custom types that declare PROPERTIES.
    TYPE_NAME = "tfx_bridge.TransformBundle"
