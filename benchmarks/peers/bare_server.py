"""A grpcio server that answers every message with an empty one, and parses and keeps nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from subprocess import PIPE, Popen
from sys import executable, stdin

import grpc


@contextmanager
def bare_server() -> Iterator[str]:
    """Run it in a process of its own, and give its address."""
    with Popen([executable, __file__], stdin=PIPE, stdout=PIPE, text=True) as process:
        assert process.stdout is not None
        yield process.stdout.readline().strip()


def _serve() -> None:
    discard = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
    handlers = {
        "AddTransitions": discard,
        "GetRun": discard,
        "StreamTransitions": grpc.stream_stream_rpc_method_handler(
            lambda requests, context: (b"" for _ in requests)
        ),
    }
    server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.max_receive_message_length", -1)])
    server.add_registered_method_handlers("davf.v1.DavfService", handlers)
    print(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", flush=True)
    server.start()
    stdin.read()
    server.stop(0)


if __name__ == "__main__":
    _serve()
