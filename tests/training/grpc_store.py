"""MLMD's gRPC service on loopback, in front of a real store. The wheel has only the client."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import ml_metadata as mlmd
from ml_metadata.proto import metadata_store_pb2, metadata_store_service_pb2 as service

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class _Service(grpc.GenericRpcHandler):
    def __init__(self, config):
        self._store = mlmd.MetadataStore(config)

    def service(self, details):
        method = details.method.rpartition("/")[2]

        def answer(content, context):
            request = getattr(service, f"{method}Request").FromString(content)
            response = getattr(service, f"{method}Response")()
            try:
                self._store._call(method, request, response)
            except mlmd.errors.StatusError as error:
                context.abort(_CODES[error.error_code], error.message)
            return response.SerializeToString()

        return grpc.unary_unary_rpc_method_handler(answer)


@contextlib.contextmanager
def served(config, most_bytes=None):
    """Yields a client's config. Its messages have gRPC's usual limit, or `most_bytes`."""
    server = grpc.server(ThreadPoolExecutor(1), [_Service(config)])
    client = metadata_store_pb2.MetadataStoreClientConfig(
        host="127.0.0.1", port=server.add_insecure_port("127.0.0.1:0")
    )
    if most_bytes:
        client.channel_arguments.max_receive_message_length = most_bytes
    server.start()
    try:
        yield client
    finally:
        server.stop(None).wait()
