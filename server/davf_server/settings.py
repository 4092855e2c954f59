"""The server's settings. Each is a flag, `--http-port`, and a variable, `DAVF_HTTP_PORT`."""

import ipaddress
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, FilePath, SecretStr, field_validator, model_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, SettingsConfigDict

from davf.cpus import granted_cpus
from davf.transport.token import check_token, own_token_file, read_token
from davf_server.granted import granted_memory

_GRANTED_MB = granted_memory() >> 20
_LIBRARIES_MB = 768  # What the server, its sidecar and one worker take before they hold anything.


class Settings(BaseSettings):
    """Serve davf over gRPC, with a REST sidecar. Every option is also DAVF_<NAME>."""

    model_config = SettingsConfigDict(env_prefix="DAVF_", env_ignore_empty=True, frozen=True)

    host: str = Field("127.0.0.1", description="Where to listen. Beyond loopback needs a token.")
    port: int = Field(50051, ge=0, le=65535, description="The gRPC port; 0 picks a free one.")
    http_port: int = Field(8000, ge=0, le=65535, description="The REST port; 0 picks a free one.")
    data_dir: Path = Field(Path("davf-data"), description="The folder that holds the store.")
    temporary: bool = Field(False, description="Use a new data folder and remove it on exit.")
    only: Literal["grpc", "rest"] | None = Field(None, description="Run just one of the two.")
    address: str = Field(
        "127.0.0.1:50051",
        description="How the sidecar reaches the gRPC server, when it runs alone or under TLS.",
    )
    agent_address: str | None = Field(
        None, description="The address that the dashboard gives agents, in place of --address."
    )
    backup: Path | None = Field(
        None, description="Copy the store to this new file and exit. Safe while it is served."
    )
    parent_pid: int | None = Field(None, description="Stop when this parent process ends.")
    on_demand: bool = Field(False, description="Stop once no program uses the data folder.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least severe events to log."
    )

    token: SecretStr | None = Field(None, description="The bearer token that callers must send.")
    token_file: Path | None = Field(
        None, description="A file that holds the token. The gRPC server generates a missing one."
    )
    tls_cert: FilePath | None = Field(None, description="A PEM certificate chain: turns TLS on.")
    tls_key: FilePath | None = Field(None, description="The certificate's PEM private key.")
    ca_file: FilePath | None = Field(
        None, description="PEM certificates by which the sidecar trusts the gRPC server."
    )

    workers: int = Field(
        min(max(granted_cpus(), 2), 4, max(_GRANTED_MB >> 10, 1)),
        ge=1,
        le=1024,
        description="Long diffusions that run at once. One worker more serves short ones.",
    )
    memory_mb: int = Field(
        # Storing a run, or sending it to a worker, takes a copy or two.
        max((_GRANTED_MB - _LIBRARIES_MB) // 3, 64),
        ge=1,
        description="The most that the runs in memory may take. The rest are loaded on use.",
    )
    idle_seconds: float = Field(600, gt=0, description="How long an unused run stays in memory.")
    ray_address: str | None = Field(
        None, description="Run diffusions on this Ray cluster: the head's HOST:PORT, or auto."
    )
    inline_mb: int = Field(
        0,
        ge=0,
        description="Do plain work on so much data in the server, and keep no worker ready.",
    )
    preload_torch: bool = Field(False, description="Load torch before the first gcn request.")
    worker_memory_mb: int | None = Field(None, ge=1, description="The most a worker may allocate.")
    job_seconds: float = Field(3600, gt=0, description="How long a diffusion may run.")
    max_jobs: int = Field(256, ge=1, description="Diffusions running or waiting, in all.")
    max_runs: int = Field(10_000, ge=1, description="Runs on the server.")
    max_nodes: int = Field(20_000_000, ge=1, lt=2**30, description="Exact nodes in one run.")
    max_edges: int = Field(100_000_000, ge=1, lt=2**30, description="Exact edges in one run.")
    kept_episodes: int = Field(
        100_000, ge=10, description="A run's newest episode records; older ones are thinned."
    )
    kept_tables_mb: int = Field(
        1024, ge=1, description="The most that a run's tables may take, apart from the latest."
    )

    @field_validator("port", "http_port", mode="before")
    @classmethod
    def _ignore_links(cls, port: object) -> object:
        """Kubernetes sets DAVF_PORT=tcp://… in every pod, to say where a Service named davf is."""
        if str(port).startswith("tcp://"):
            raise PydanticUseDefault
        return port

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("--tls-cert and --tls-key go together; give both")
        if not (self.loopback or self.token or self.token_file or self.backup):
            raise ValueError(
                f"host {self.host} can be reached from other machines, so it needs a token; "
                "give --token-file FILE to have one generated"
            )
        return self

    @property
    def loopback(self) -> bool:
        """Whether only this machine can reach `host`."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def access_token(self) -> str | None:
        """Return the token that callers must send, if there is one."""
        if self.token:
            return check_token(self.token.get_secret_value())
        if self.token_file is None:
            return None
        generates = self.only != "rest" or self.token_file == own_token_file()
        if generates and not self.token_file.exists():
            _generate_token(self.token_file)
        return read_token(self.token_file)


def _generate_token(path: Path) -> None:
    """Write a token that only its owner can read, and that nobody can see half-written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as file:
        print(secrets.token_urlsafe(32), file=file, flush=True)
        with suppress(FileExistsError):  # Another server came first, and is using its own.
            os.link(file.name, path)
