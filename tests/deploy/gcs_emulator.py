"""Stands in for Cloud Storage, on loopback, so that TensorFlow's and Beam's own clients run.

TensorFlow has no setting for an emulator, but it honours `https_proxy`. This server accepts the
proxy's CONNECT and then answers for Google itself, with a certificate made for the test. It
forwards nothing. It has a process of its own, and keeps the objects in SQLite for tests to read.
"""

import base64
import contextlib
import email
import http.server
import json
import os
import re
import socket
import sqlite3
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from unittest import mock
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c

_HOSTS = "DNS:www.googleapis.com,DNS:storage.googleapis.com"
_OBJECT = r"/b/([^/]+)/o/([^/]+)"


class Objects:
    """A flat map from `bucket/name` to bytes. It has no folders, and keeps every slash."""

    def __init__(self, path=":memory:"):
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)
        self._run("pragma synchronous = off")
        self._run("create table if not exists objects (key text primary key, content, generation)")

    def _run(self, statement, *values):
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def keys(self, prefix=""):
        query = "select key from objects where key >= ? and key < ? order by key"
        return [key for (key,) in self._run(query, prefix, f"{prefix}\U0010ffff")]

    def get(self, key):
        return next(iter(self._run("select content from objects where key = ?", key)), [None])[0]

    def put(self, key, content):
        self._run("replace into objects values (?, ?, ?)", key, content, time.time_ns() // 1000)

    def delete(self, key):
        self._run("delete from objects where key = ?", key)

    def describe(self, key):
        query = "select length(content), generation from objects where key = ?"
        bucket, name = key.split("/", 1)
        for size, generation in self._run(query, key):
            facts = {"bucket": bucket, "name": name, "updated": "2026-01-01T00:00:00.000Z"}
            return {**facts, "size": str(size), "generation": str(generation)}
        return None


@contextlib.contextmanager
def cloud_storage():
    """Sends this process's gs:// requests to an emulator, and yields its `Objects`."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as port:
        certificate = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
            f"-subj /CN=emulator -addext subjectAltName={_HOSTS} -keyout key -out certificate"
        )
        subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)
        objects = Objects(f"{folder}/objects")
        address = f"http://127.0.0.1:{port.getsockname()[1]}"
        environment = {
            "https_proxy": address,
            "no_proxy": "127.0.0.1",
            "CURL_CA_BUNDLE": f"{folder}/certificate",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "unused",
            "STORAGE_EMULATOR_HOST": address,
        }
        credentials = "apache_beam.internal.gcp.auth.get_service_credentials"
        with subprocess.Popen([sys.executable, __file__], stdin=port, cwd=folder) as server:
            try:
                with mock.patch.dict(os.environ, environment), mock.patch(credentials, _nobody):
                    yield objects
            finally:
                server.kill()


def _nobody(options):
    return None


class _Api:
    """The part of the JSON API that the two clients use. Answers are (status, body, headers)."""

    def __init__(self):
        self._objects, self._uploads = Objects("objects"), {}

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        path, query = url.path, dict(parse_qsl(url.query))
        if path == "/batch/storage/v1":
            return self._batch(headers, body)
        if match := re.fullmatch(r"/upload/storage/v1/b/([^/]+)/o", path):
            return self._upload(match[1], query, headers, body)
        if match := re.fullmatch(f"/download/storage/v1{_OBJECT}", path):
            return self._download(_key(*match.groups()), headers)
        if not path.startswith("/storage/v1/"):
            return self._download(unquote(path[1:]), headers)
        path = path.removeprefix("/storage/v1")
        if match := re.fullmatch(r"/b/([^/]+)(?:(/o)|/storageLayout)?", path):
            return 200, self._list(match[1], query) if match[2] else {"name": match[1]}, {}
        match = re.fullmatch(f"{_OBJECT}(?:/(?:copyTo|rewriteTo){_OBJECT})?", path)
        key = _key(match[1], match[2])
        if (found := self._objects.describe(key)) is None:
            return 404, {"error": {"code": 404, "message": f"No such object: {key}"}}, {}
        if method == "DELETE":
            self._objects.delete(key)
            return 204, b"", {}
        if match[3]:
            copy = self._put(_key(match[3], match[4]), self._objects.get(key))[1]
            return 200, {**copy, "done": True, "resource": copy}, {}
        return 200, found, {}

    def _put(self, key, content):
        self._objects.put(key, content)
        checksum = base64.b64encode(google_crc32c.Checksum(content).digest()).decode()
        return 200, {**self._objects.describe(key), "crc32c": checksum}, {}

    def _list(self, bucket, query):
        prefix, items, prefixes = query.get("prefix", ""), [], set()
        for key in self._objects.keys(f"{bucket}/{prefix}"):
            child, slash, _ = key.removeprefix(f"{bucket}/{prefix}").partition("/")
            if slash and query.get("delimiter"):
                prefixes.add(f"{prefix}{child}/")
            elif found := self._objects.describe(key):
                items.append(found)
        return {"items": items, "prefixes": sorted(prefixes)}

    def _download(self, key, headers):
        if (content := self._objects.get(key)) is None:
            return 404, b"", {}
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", headers["Range"] or "bytes=0-").groups()
        first, last = int(first), min(int(last or len(content)), len(content) - 1)
        if first > last:
            return 416, b"", {"Content-Range": f"bytes */{len(content)}"}
        sent = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
        return 206, content[first : last + 1], sent

    def _upload(self, bucket, query, headers, body):
        if "upload_id" in query:
            key, pieces = self._uploads[query["upload_id"]]
            pieces += body
            if (headers["Content-Range"] or "").endswith("/*"):
                return 308, b"", {"Range": f"bytes=0-{len(pieces) - 1}"}
            return self._put(key, bytes(pieces))
        if query["uploadType"] == "media":
            return self._put(f"{bucket}/{query['name']}", body)
        upload, name = uuid.uuid4().hex, query.get("name") or json.loads(body)["name"]
        self._uploads[upload] = f"{bucket}/{name}", bytearray()
        scheme = "https" if headers["Host"].endswith("googleapis.com") else "http"
        location = f"{scheme}://{headers['Host']}/upload/storage/v1/b/{bucket}/o?upload_id={upload}"
        return 200, b"", {"Location": location}

    def _batch(self, headers, body):
        start = f"Content-Type: {headers['Content-Type']}\n\n".encode()
        parts = []
        for request in email.message_from_bytes(start + body).get_payload():
            method, target, _ = request.get_payload().split(maxsplit=2)
            status, answer, _ = self.answer(method, target, {}, b"")
            parts.append(
                f"--part\nContent-Type: application/http\n\nHTTP/1.1 {status} -\n"
                f"Content-Type: application/json\n\n{json.dumps(answer or {})}\n"
            )
        content = "".join([*parts, "--part--\n"]).encode()
        return 200, content, {"Content-Type": "multipart/mixed; boundary=part"}


def _key(bucket, name):
    return f"{bucket}/{unquote(name)}"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def _answer(self):
        try:
            request = self.command, self.path, self.headers, self._body()
            status, answer, more = self.server.api.answer(*request)
        except Exception as error:
            # The clients would retry anything else for minutes.
            status, answer, more = 400, f"{self.path} is not emulated: {error!r}".encode(), {}
        if isinstance(answer, dict):
            answer, more = json.dumps(answer).encode(), {"Content-Type": "application/json"}
        self.send_response(status)
        for name, value in {**more, "Content-Length": len(answer)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while not pieces or pieces[-1]:
            pieces.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(pieces)

    do_GET = do_POST = do_PUT = do_DELETE = _answer

    def log_message(self, *arguments):
        pass


def _serve():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
    server.socket, server.api = socket.socket(fileno=0), _Api()
    server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.tls.load_cert_chain("certificate", "key")
    server.serve_forever()


if __name__ == "__main__":
    _serve()
