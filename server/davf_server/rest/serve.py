"""Runs the sidecar on uvicorn."""

import logging
import signal
import socket

import structlog
import uvicorn

import davf
from davf_server.rest.app import create_app
from davf_server.settings import Settings

_CALL_SECONDS = 10.0
_GRACE_SECONDS = 3


class _ToStructlog(logging.Handler):
    """Writes uvicorn's warnings in the form of the server's own log."""

    def emit(self, record: logging.LogRecord) -> None:
        log = structlog.get_logger(source="sidecar")
        log.log(record.levelno, record.getMessage().strip(), exc_info=record.exc_info)


def serve(settings: Settings, sock: socket.socket) -> None:
    """Answer HTTP on a bound socket until SIGTERM."""
    # Accepted sockets inherit this. Without it an answer can wait 40 ms for an acknowledgement.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    logging.basicConfig(handlers=[_ToStructlog()])
    token = settings.access_token()
    with davf.connect(
        settings.address, token=token, ca_file=settings.ca_file, timeout=_CALL_SECONDS
    ) as client:
        config = uvicorn.Config(
            create_app(
                client,
                token=token,
                host=settings.host,
                agent_address=settings.agent_address or settings.address,
                stopping=lambda: server.should_exit,
            ),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            lifespan="off",
            ws="none",
            proxy_headers=False,  # A caller could name another's connection as its own.
            log_config=None,
            log_level="warning",
            access_log=False,  # A URL may hold a token that someone put there by mistake.
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server: uvicorn.Server = uvicorn.Server(config)
        # Once stopped, uvicorn raises the signal again, which by default is an unclean exit.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        server.run([sock])
