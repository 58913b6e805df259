"""The public path of `tfx_bridge.deploy.vertex`."""

from tfx_bridge.deploy.vertex import compile_job as compile_job
