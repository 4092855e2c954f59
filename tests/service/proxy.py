"""A TCP relay between a test's client and its server, which the test can break."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, upstream):
        host, _, port = upstream.rpartition(":")
        self._upstream = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._muted = set()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_answers(self):
        """On the connections that are open now, let requests through and answers vanish."""
        self._muted |= {server for _, server in self._sockets}

    def cut(self):
        """End the connections that are open now."""
        for pair in list(self._sockets):
            _hang_up(*pair)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(self._upstream)
                self._sockets.append(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in self._muted:
                    sink.sendall(data)
        _hang_up(sink)


def _hang_up(*sockets):
    for sock in sockets:
        with suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)
