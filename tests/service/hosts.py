"""Stand-ins for containers' networks: a namespace for each where that is allowed, else loopback."""

import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from shutil import which

from tests.service.support import output_of


class Namespaces:
    """Hosts on one bridge, which has a namespace of its own and no way out."""

    def __init__(self, stack, switch):
        self._stack, self._switch, self._addresses = stack, switch, {}
        self._ip(switch, "link add name switch up type bridge")

    def add(self, host):
        space, port = f"{self._switch}-{host}", f"port{len(self._addresses)}"
        output_of("ip", "netns", "add", space)
        self._stack.callback(output_of, "ip", "netns", "delete", space)
        self._addresses[host] = f"10.77.0.{len(self._addresses) + 1}"
        self._ip(self._switch, f"link add {port} type veth peer name eth0 netns {space}")
        self._ip(self._switch, f"link set {port} master switch up")
        self._ip(space, f"address add {self._addresses[host]}/24 dev eth0")
        self._ip(space, "link set eth0 up")
        self._ip(space, "link set lo up")

    def command(self, host, words):
        return ["ip", "netns", "exec", f"{self._switch}-{host}", *map(self.translate, words)]

    def environment(self, variables):
        return {name: self.translate(value) for name, value in variables.items()}

    def translate(self, text):
        """Put addresses in place of the names that Docker would resolve."""
        for host, address in self._addresses.items():
            text = text.replace(f"{host}:", f"{address}:")
        return text

    def _ip(self, space, words):
        output_of("ip", "-netns", space, *words.split())


class Loopback:
    """Every host is this one, and free ports stand in for the usual two."""

    def __init__(self):
        self._changes = {"0.0.0.0": "127.0.0.1"}
        with socket.socket() as first, socket.socket() as second:
            for usual, free in (("50051", first), ("8000", second)):
                free.bind(("127.0.0.1", 0))
                self._changes[f":{usual}"] = f":{free.getsockname()[1]}"

    def add(self, host):
        self._changes[f"{host}:"] = "127.0.0.1:"

    def command(self, host, words):
        return list(map(self.translate, words))

    def environment(self, variables):
        ports = {"DAVF_PORT": self._changes[":50051"], "DAVF_HTTP_PORT": self._changes[":8000"]}
        translated = {name: self.translate(value) for name, value in variables.items()}
        return translated | {name: port[1:] for name, port in ports.items()}

    def translate(self, text):
        for old, new in self._changes.items():
            text = text.replace(old, new)
        return text


@contextmanager
def network():
    switch = f"davf-{uuid.uuid4().hex[:8]}"
    add = ["ip", "netns", "add", switch]
    if not which("ip") or subprocess.run(add, capture_output=True).returncode:
        yield Loopback()
        return
    with ExitStack() as stack:
        stack.callback(output_of, "ip", "netns", "delete", switch)
        yield Namespaces(stack, switch)
