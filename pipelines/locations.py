"""The public path of `tfx_bridge.pipelines.shared.locations`."""

from tfx_bridge.pipelines.shared.locations import Locations as Locations
