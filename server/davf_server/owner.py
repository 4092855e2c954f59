"""Tells this user's loopback connections from other users', by asking Linux who made the socket."""

import os
import socket
import struct
from contextlib import closing
from ipaddress import IPv6Address, ip_address

Endpoint = tuple[str, int]

STRANGER = (
    "this server answers only the user who started it; to share it, start it with "
    "--token-file FILE and give the others that token"
)

# See sock_diag(7). A header, an inet_diag_req_v2, and in it the socket's two ends.
_REQUEST = struct.Struct("=IHH8x BB2xI 2s2s16s16s4xq")
_ANSWER = struct.Struct("=4xH10x xB62xII")
_SOCK_DIAG, _BY_FAMILY, _ONE_SOCKET, _ALL_STATES, _NO_COOKIE, _LISTENING = (
    4,
    20,
    1,
    2**32 - 1,
    -1,
    10,
)


class Owner:
    """The user who runs this process. One thread at a time may ask."""

    def __init__(self) -> None:
        netlink = getattr(socket, "AF_NETLINK", None)
        if netlink is None:
            raise OSError("only Linux says who made a connection")
        self._kernel = socket.socket(netlink, socket.SOCK_RAW, _SOCK_DIAG)

    def made(self, caller: Endpoint, listener: Endpoint) -> bool:
        """Whether the connection is this user's. Ask for each request: ports change hands."""
        source, target = _packed(caller[0]), _packed(listener[0])
        family = socket.AF_INET if len(source) == 4 else socket.AF_INET6
        header = _REQUEST.size, _BY_FAMILY, _ONE_SOCKET, family, socket.IPPROTO_TCP, _ALL_STATES
        ends = caller[1].to_bytes(2), listener[1].to_bytes(2), source, target
        self._kernel.send(_REQUEST.pack(*header, *ends, _NO_COOKIE))
        kind, state, user, inode = _ANSWER.unpack_from(self._kernel.recv(4096))
        # Linux answers for a vanished connection with whatever listens on its port, and calls a
        # closed one, which has no inode, root's.
        is_open = kind == _BY_FAMILY and state != _LISTENING and inode != 0
        return bool(is_open and user == os.geteuid())

    def close(self) -> None:
        """Let go of the kernel's socket."""
        self._kernel.close()


def can_tell_owners() -> bool:
    """Try it on a connection of this process's own, since sandboxes imitate only part of Linux."""
    try:
        with (
            closing(Owner()) as owner,
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_connection(listener.getsockname()) as caller,
        ):
            return owner.made(caller.getsockname(), listener.getsockname())
    except (OSError, struct.error):
        return False


def _packed(host: str) -> bytes:
    address = ip_address(host)
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).packed
