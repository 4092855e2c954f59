"""Objects between the server and its own child processes, over a socket that only they hold."""

import pickle
import socket
import struct
from typing import Any

import numpy as np

_SIZE = struct.Struct("<Q")
_INLINE_BYTES = 64 << 10


class Pipe:
    """Pickles objects, sending large arrays from where they lie instead of copying them."""

    def __init__(self, sock: socket.socket) -> None:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        self._socket = sock
        self._file = sock.makefile("rb")

    def send(self, message: object) -> None:
        """Block until all of `message` is on its way."""
        large: list[memoryview] = []

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes > _INLINE_BYTES:
                large.append(buffer.raw())
            return buffer.raw().nbytes <= _INLINE_BYTES

        body = pickle.dumps(message, 5, buffer_callback=is_small)
        sizes = [len(large) + 1, len(body), *(buffer.nbytes for buffer in large)]
        self._socket.sendall(b"".join([*map(_SIZE.pack, sizes), body]))
        for buffer in large:
            self._socket.sendall(buffer)

    def receive(self) -> Any:
        """Block for the next message. Raises `EOFError` if the other end has gone."""
        [count] = _SIZE.unpack(self._read(_SIZE.size))
        sizes = _SIZE.iter_unpack(self._read(count * _SIZE.size))
        body, *large = [self._read(size) for (size,) in sizes]
        return pickle.loads(body, buffers=large)

    def close(self) -> None:
        """Hang up."""
        self._file.close()
        self._socket.close()

    def _read(self, size: int) -> memoryview:
        buffer = np.empty(size, np.uint8).data
        if self._file.readinto(buffer) < size:
            raise EOFError
        return buffer
