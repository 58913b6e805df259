"""The `tfx-bridge` command.

Each subcommand is a module with a docstring, `add_arguments(parser)` and `run(args) -> int`.
They import TensorFlow and TFX only inside `run`, so that `--help` answers at once.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from tfx_bridge import __version__
from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.cli.output.formatting import printable
from tfx_bridge.pipelines.cli.output.terminal import ExitCode, RunFailed

_COMMANDS = ("demo", "evaluate", "inspect", "report", "history", "lineage", "compile", "doctor")


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class name that the terminal cannot show is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = args.run(args)
        sys.stdout.flush()
        return code
    except BridgeError as error:
        return _fail(error, ExitCode.BAD_INPUT)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would fail again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.FAILED
    except ImportError as error:
        return _fail(f"{error}\n`tfx-bridge doctor` checks the installation.", ExitCode.FAILED)
    except (RunFailed, OSError) as error:
        return _fail(error, ExitCode.FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted", ExitCode.INTERRUPTED)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfx-bridge",
        description="TFX components for labels and statistics that exist only after Transform.",
        epilog="Exit codes: 0 success, 1 failure, 2 bad input, 3 not blessed, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"tfx-bridge {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = importlib.import_module(f"{__name__}.commands.{name}")
        description = module.__doc__ or ""
        command = commands.add_parser(
            name, help=description.partition("\n")[0], description=description
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _fail(problem: object, code: ExitCode) -> int:
    lines = map(printable, str(problem).splitlines())
    print("tfx-bridge: error:", "\n".join(lines), file=sys.stderr)
    return code
