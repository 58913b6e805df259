"""The artifact type that the Bridge publishes."""

from tfx_bridge._lazy import require_tfx

require_tfx("TransformBundle")

from tfx.v1.dsl import Artifact  # noqa: E402


class TransformBundle(Artifact):
    """A manifest of one Transform run's outputs. `Bundle.load(artifact.uri)` opens it."""

    # Vertex AI imports the class by this name, and refuses custom types that declare PROPERTIES.
    TYPE_NAME = "tfx_bridge.TransformBundle"
