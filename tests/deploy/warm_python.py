"""A `python` whose processes start with TFX imported, which saves each task over ten seconds.

Each is forked from a server that has run nothing and has not imported this project, so tasks share
no state. This file is the server, and the client that hands it a command line.
"""

import contextlib
import json
import os
import runpy
import shlex
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path


@contextlib.contextmanager
def warm_python():
    """Yields the path of a program that takes `-m MODULE ARGS`."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        address, program = f"{folder}/socket", Path(folder, "python")
        listener.bind(address)
        listener.listen()
        client = shlex.join([sys.executable, "-S", __file__, "call", address])
        program.write_text(f'#!/bin/sh\nexec {client} "$@"\n')
        program.chmod(0o755)
        server = subprocess.Popen(
            [sys.executable, "-m", __name__, "serve"], stdin=listener, cwd=Path(__file__).parents[2]
        )
        listener.close()
        try:
            yield str(program)
        finally:
            server.kill()
            server.wait()


def call(address, *arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [1, 2])
        connection.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        sys.exit(int(connection.recv(8) or 1))


def serve():
    import tfx.v1  # noqa: F401

    listener = socket.socket(fileno=0)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            code = _run(connection)
            sys.stdout.flush()
            sys.stderr.flush()
            connection.sendall(b"%d" % code)
            os._exit(0)
        connection.close()


def _run(connection):
    _, (out, err), _, _ = socket.recv_fds(connection, 1, 2)
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (out, 1), (err, 2)):
        os.dup2(source, target)
    (flag, module, *arguments), folder, environment = json.loads(connection.makefile().readline())
    try:
        assert flag == "-m" and "tfx_bridge" not in sys.modules
        os.chdir(folder)
        os.environ.update(environment)
        sys.argv[1:] = arguments
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        return int(bool(stop.code))
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    {"call": call, "serve": serve}[sys.argv[1]](*sys.argv[2:])
