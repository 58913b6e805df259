import dataclasses

import pytest

from tfx_bridge.pipelines.cli.installation import Installation, diagnose, this_installation

HEALTHY = Installation(
    python="3.11.9",
    platform="Linux x86_64",
    glibc="2.41",
    packages={
        **dict.fromkeys(["apache-beam", "dill", "keras-tuner", "pip", "tensorboard", "wheel"], "1"),
        **dict.fromkeys(["tfx", "tfx-bsl", "ml-metadata", "tensorflow-transform"], "1.21.0"),
        "tensorflow-data-validation": "1.21.0",
        "tensorflow-model-analysis": "0.52.0",
        "tensorflow": "2.21.0",
        "tf-keras": "2.21.0",
        "keras": "3.12.0",
        "protobuf": "6.33.6",
        "setuptools": "79.0.1",
    },
)


def changed(packages=(), **fields):
    return dataclasses.replace(HEALTHY, packages=HEALTHY.packages | dict(packages), **fields)


@pytest.mark.portable
def test_the_locked_environment_has_no_finding():
    assert list(diagnose(this_installation())) == []


@pytest.mark.parametrize(
    ("installation", "message", "fix"),
    [
        (changed(glibc="2.36"), "needs glibc 2.39", "scripts/setup"),
        (changed(glibc="2.4", python="3.10.1"), "needs glibc 2.39", "constraints/tfx-1.16.txt"),
        (changed(python="3.14.0"), "does not run on Python 3.14", "Python 3.13"),
        (changed({"tensorflow": "2.19.0"}), "but 2.19.0", "tensorflow==2.21.*"),
        (changed({"protobuf": "4.25.1"}), "protobuf 6.x", "protobuf==6.*"),
        (changed({"ml-metadata": None}), "but none", "ml-metadata==1.21.*"),
        (changed({"dill": None}), "dill is missing", "pip install dill"),
        (changed({"setuptools": "82.0.0"}), "pkg_resources", "setuptools<80"),
        (changed({"keras": "2.15.0"}), "Keras 3", "keras>=3"),
        (changed({"tfx": "1.14.0"}), "not with 1.14.0", "constraints/tfx-1.21.txt"),
        (changed(keras_backend="jax"), "KERAS_BACKEND is jax", "KERAS_BACKEND=tensorflow"),
    ],
)
def test_each_mismatch_is_one_problem_with_its_fix(installation, message, fix):
    (finding,) = diagnose(installation)
    assert finding.severity == "problem"
    assert message in finding.message
    assert fix in finding.fix


def test_a_missing_kernel_is_a_note():
    (finding,) = diagnose(changed(why_no_kernel="this processor has no AVX2"))
    assert finding.severity == "note"
    assert "no AVX2. NumPy does its work" in finding.message


@pytest.mark.parametrize(
    ("platform", "fix"), [("Linux x86_64", '".[tfx]"'), ("Linux aarch64", "no wheels")]
)
def test_a_base_install_is_no_problem(platform, fix):
    (finding,) = diagnose(changed({"tfx": None, "dill": None}, platform=platform))
    assert finding.severity == "note"
    assert fix in finding.fix
