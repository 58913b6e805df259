"""What can go out of step between runs of scripts/check-image."""

import re

from packaging.requirements import Requirement

from tests.deploy.image.build_in_chroot import REPOSITORY, last_stage


def test_beams_launcher_has_the_locked_version_of_beam():
    dockerfile = (REPOSITORY / "Dockerfile").read_text()
    python, beam = re.search(r"FROM apache/beam_python([\d.]+)_sdk:(\S+)", dockerfile).groups()
    lock = (REPOSITORY / "constraints/tfx-1.21.txt").read_text().splitlines()
    environment = {"python_version": python, "python_full_version": f"{python}.0"}
    pins = [Requirement(line) for line in lock if line.startswith("apache-beam==")]
    (pin,) = (pin for pin in pins if not pin.marker or pin.marker.evaluate(environment))
    assert str(pin.specifier) == f"=={beam}"


def test_the_image_does_not_run_as_root():
    assert [argument for word, argument in last_stage() if word == "USER"][-1] == "1000"


def test_the_build_context_names_only_what_exists():
    rules = (REPOSITORY / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert all((REPOSITORY / rule[1:]).exists() for rule in rules if rule.startswith("!"))
