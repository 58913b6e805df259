"""Check Python, glibc and package versions, and say how to fix each known mismatch."""

import argparse
import dataclasses

from tfx_bridge import __version__
from tfx_bridge.pipelines.cli.installation import diagnose, this_installation
from tfx_bridge.pipelines.cli.output.formatting import add_json_flag, as_json, as_table
from tfx_bridge.pipelines.cli.output.terminal import ExitCode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    installation = this_installation()
    findings = list(diagnose(installation))
    ok = all(finding.severity != "problem" for finding in findings)
    if args.json:
        facts = {"ok": ok, "tfx_bridge": __version__, **dataclasses.asdict(installation)}
        print(as_json({**facts, "findings": [finding._asdict() for finding in findings]}))
    else:
        rows = {"tfx-bridge": __version__, "Python": installation.python}
        rows |= {"platform": installation.platform, "glibc": installation.glibc or "-"}
        rows["C kernel"] = installation.kernel or "not used"
        rows |= {name: found or "not installed" for name, found in installation.packages.items()}
        print(as_table(rows.items()))
        for finding in findings:
            print(f"\n{finding.severity.capitalize()}: {finding.message}\nFix: {finding.fix}")
        if not findings:
            print("\nNo known problem.")
    return ExitCode.SUCCESS if ok else ExitCode.FAILED
