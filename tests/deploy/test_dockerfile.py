"""What can go out of step between runs of scripts/check-image."""

import re

from packaging.requirements import Requirement

from tests.deploy.image.build_in_chroot import REPOSITORY, stages


def test_beams_launcher_has_the_locked_version_of_beam():
    dockerfile = (REPOSITORY / "Dockerfile").read_text()
    python, beam = re.search(r"FROM apache/beam_python([\d.]+)_sdk:(\S+)", dockerfile).groups()
    lock = (REPOSITORY / "constraints/tfx-1.21.txt").read_text().splitlines()
    environment = {"python_version": python, "python_full_version": f"{python}.0"}
    pins = [Requirement(line) for line in lock if line.startswith("apache-beam==")]
    (pin,) = (pin for pin in pins if not pin.marker or pin.marker.evaluate(environment))
    assert str(pin.specifier) == f"=={beam}"


def test_only_the_target_for_dataflow_runs_as_root():
    users = {name: dict(steps).get("USER") for name, steps in stages().items()}
    assert list(users.items())[-3:] == [("base", None), ("dataflow", None), ("tasks", "1000")]
    assert dict(stages()["dataflow"])["FROM"] == "base"
    assert "/opt/apache/beam/boot" in dict(stages()["base"])["ENTRYPOINT"]


def test_the_build_context_names_only_what_exists():
    rules = (REPOSITORY / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert all((REPOSITORY / rule[1:]).exists() for rule in rules if rule.startswith("!"))
