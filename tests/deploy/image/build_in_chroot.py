"""Runs the Dockerfile's steps in a Debian root, and smoke.py in each target."""

import copy
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
HOST_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")


def stages():
    """Returns each stage's steps by its name. The first is (FROM, what it is built on)."""
    text = re.sub(r"^\s*#.*\n", "", (REPOSITORY / "Dockerfile").read_text(), flags=re.MULTILINE)
    found = {}
    for line in filter(None, text.replace("\\\n", " ").splitlines()):
        word, argument = line.split(maxsplit=1)
        if word == "FROM":
            argument, name = argument.split(" AS ")
        found.setdefault(name, []).append((word, argument))
    return found


class Root:
    def __init__(self, path):
        self.path = path
        self.user = "0"
        self.workdir = "/"
        self.environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}

    def inside(self, path):
        return self.path / path.lstrip("/")

    def run(self, command, **environment):
        environment = {
            "HOME": "/root" if self.user == "0" else self.workdir,
            # The host may reach its package registries through a proxy with its own certificate.
            "SSL_CERT_FILE": "/tmp/host.crt",
            "PIP_CERT": "/tmp/host.crt",
            **{key: value for key, value in os.environ.items() if key.lower().endswith("_proxy")},
            **self.environment,
            **environment,
        }
        chroot = [shutil.which("chroot"), f"--userspec={self.user}:{self.user}", self.path]
        script = f"cd {shlex.quote(self.workdir)} && {command}"
        subprocess.run([*chroot, "/bin/sh", "-c", script], env=environment, check=True)

    def bootstrap(self, image):
        assert image == "debian:13-slim", f"This check cannot stand in for {image}"
        subprocess.run(["debootstrap", "--variant=minbase", "trixie", self.path], check=True)
        shutil.copy("/etc/hosts", self.inside("/etc/hosts"))
        shutil.copy(HOST_CERTIFICATES, self.inside("/tmp/host.crt"))
        for system in ("/proc", "/dev"):
            subprocess.run(["mount", "--rbind", system, self.inside(system)], check=True)

    def copy(self, argument):
        if argument.startswith("--from="):
            print("Left out: that image cannot be pulled without an engine.")
            return
        source, target = argument.split()
        assert source == "."
        rules = (REPOSITORY / ".dockerignore").read_text().split("\n")
        ignore = shutil.ignore_patterns(*(rule[3:] for rule in rules if rule.startswith("**/")))
        self.inside(target).mkdir(exist_ok=True)
        for name in (rule[1:] for rule in rules if rule.startswith("!")):
            path, copied = REPOSITORY / name, self.inside(target) / name
            if path.is_dir():
                shutil.copytree(path, copied, ignore=ignore, dirs_exist_ok=True)
            else:
                shutil.copy(path, copied)

    def build(self, steps):
        actions = {"FROM": self.bootstrap, "RUN": self.run, "COPY": self.copy}
        for word, argument in steps:
            print(f"--> {word} {' '.join(argument.split())}", flush=True)
            if word == "USER":
                self.user = argument
            elif word == "WORKDIR":
                self.workdir = argument
            elif word == "ENV":
                self.environment.update([argument.split("=", 1)])
            elif word != "ENTRYPOINT":
                actions[word](argument)


def main(folder):
    base = Root(folder / "root")
    base.build(stages()["base"])
    shutil.copy(Path(__file__).with_name("smoke.py"), base.inside("/tmp/smoke.py"))
    base.inside("/var/opt/google").mkdir(mode=0o755)
    # They share the files, so root goes last: the user could not replace what it installs.
    for target in ("tasks", "dataflow"):
        start, *steps = stages()[target]
        assert start == ("FROM", "base")
        root = copy.copy(base)
        root.build(steps)
        root.run(f"python /tmp/smoke.py {target}", NO_GCE_CHECK="true")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
