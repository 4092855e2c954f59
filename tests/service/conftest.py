import subprocess
from shutil import which
from types import SimpleNamespace

import pytest

from tests.support import need


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for localhost, with the flags that serve it."""
    need(which("openssl"), "needs openssl")
    folder = tmp_path_factory.mktemp("tls")
    cert, key = folder / "cert.pem", folder / "key.pem"
    options = (
        "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost "
        "-addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    )
    command = ["openssl", "req", *options.split(), "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return SimpleNamespace(cert=cert, key=key, flags=[f"--tls-cert={cert}", f"--tls-key={key}"])
