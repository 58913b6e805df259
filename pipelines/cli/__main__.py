"""`python -m tfx_bridge.pipelines.cli`, for where the `tfx-bridge` script is not on the PATH."""

from tfx_bridge.pipelines.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
