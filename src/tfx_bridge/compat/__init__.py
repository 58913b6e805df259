"""Every TFX or TFMA name we use that is not public, and every difference between versions.

tests/contract pins down the behaviour that we rely on, for each supported version.
"""

from tfx_bridge._lazy import require_tfx

require_tfx("This part of tfx_bridge")
