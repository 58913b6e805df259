"""The resolvers on a real MariaDB with 10,000 executions. scripts/check-mariadb runs this."""

import getpass
import secrets
import socket
import subprocess
import time

import ml_metadata as mlmd
import pytest
from ml_metadata.proto import metadata_store_pb2

from tests.training import grpc_store, long_history
from tests.training.calls import calls
from tests.training.long_history import EXECUTIONS, fill
from tests.training.support import USER_CODE, Workspace
from tfx_bridge import LabelTransform
from tfx_bridge.components import Trainer, TransformedExampleBridge, latest_bundle


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory):
    """A server of its own, on loopback, that reads none of this machine's settings."""
    folder, password = tmp_path_factory.mktemp("mariadb"), secrets.token_hex()
    own = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    subprocess.run(["mariadb-install-db", *own, "--skip-test-db"], check=True, capture_output=True)
    (folder / "start.sql").write_text(f"grant all on *.* to tfx@'%' identified by '{password}';\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "bind-address": "127.0.0.1",
        "port": port,
        "socket": folder / "socket",
        "init-file": folder / "start.sql",
        "log-error": folder / "log",
        "innodb-flush-log-at-trx-commit": 0,
    }
    command = ["mariadbd", *own, *(f"--{name}={value}" for name, value in options.items())]
    with subprocess.Popen(command) as server:
        try:
            while not (folder / "socket").exists():
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.2)
            login = {"user": "tfx", "password": password, "database": "mlmd"}
            config = metadata_store_pb2.ConnectionConfig(
                mysql={"host": "127.0.0.1", "port": port, **login}
            )
            fill(mlmd.MetadataStore(config), padding=600)
            yield config
        finally:
            server.terminate()


def test_connected_directly(mariadb, tmp_path):
    assert len(mlmd.MetadataStore(mariadb).get_executions_by_type("Transform")) == EXECUTIONS
    long_history.check_resolvers(mariadb, EXECUTIONS, tmp_path)


def test_through_grpc(mariadb, tmp_path):
    with grpc_store.served(mariadb) as config:
        long_history.check_that_one_call_is_too_large(config)
        long_history.check_resolvers(config, EXECUTIONS, tmp_path)


def test_three_pipelines_share_the_store(mariadb, tmp_path):
    workspace = Workspace(tmp_path)
    with grpc_store.served(mariadb) as workspace.config:
        workspace.run("prepare", workspace.transform_nodes())
        labels = LabelTransform("label")
        workspace.run("bridge", TransformedExampleBridge.from_latest_transform(labels))
        found = latest_bundle()
        trainer = Trainer(
            bundle=found.outputs["bundle"],
            run_fn=f"{USER_CODE}.run_fn",
            custom_config={"properties": {"note": "é" * 95_000}},
        )
        workspace.run("train", [found, trainer])
        stored = workspace.artifacts("train", "Trainer")["model"].custom_properties
    assert calls["run_fn"][-1].bundle.label_counts("train").tolist() == [90, 10]
    assert stored["note"].string_value == "é" * 95_000
