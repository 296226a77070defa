"""How every pagelens program dials another, and what it says when that fails."""

import hashlib
import ipaddress
import os
import re
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from pagelens_proto.errors import PagelensError, SetupError, Unavailable, from_call

KEEPALIVE_MS = 10_000

_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", -1),
    # A frozen peer is noticed in 15 s. Without ping_timeout_ms it takes over a minute.
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    # The default backoff grows to two minutes. The minimum is also the time allowed for a handshake.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 3000),
    ("grpc.use_local_subchannel_pool", 1),
    # http_proxy would capture even loopback addresses.
    ("grpc.enable_http_proxy", 0),
    # Retries are ours, so that there is one layer of them.
    ("grpc.enable_retries", 0),
]


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise SetupError(f"{address!r} is not an address; write it as HOST:PORT, such as 127.0.0.1:50051")
    return match[1].strip("[]"), int(match[2])


def is_loopback(address: str) -> bool:
    if address.startswith("unix:"):
        return True
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def machine() -> str:
    """See ListCollectionsResponse."""
    return hashlib.sha256(os.fsencode(socket.gethostname())).hexdigest()


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_pem(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        data = path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}; check the TLS settings") from error
    if b"-----BEGIN" not in data:
        raise SetupError(f"{path} is not a PEM file; check the TLS settings")
    return data


def clean_key(key: str) -> str:
    """Keys come from files and Secrets, which often end in a newline."""
    if not re.fullmatch(r"[!-~]+", key := key.strip()):
        raise SetupError("an API key must be printable ASCII with no spaces; check where it is set")
    return key


@dataclass(frozen=True)
class Credentials:
    """What a caller shows and whom it trusts. Any certificate turns TLS on; `tls` alone trusts the public roots."""

    key: str | None = field(default=None, repr=False)
    tls: bool = False
    ca: Path | None = None
    cert: Path | None = None
    cert_key: Path | None = None

    @property
    def secure(self) -> bool:
        return bool(self.tls or self.ca or self.cert)

    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {clean_key(self.key)}"),) if self.key else ()

    def dial(self, library: Any, address: str, authority: str | None = None) -> Any:
        """A channel of `library`, which is grpc or grpc.aio. The certificate must be for `authority`, if given."""
        if not address.startswith("unix:"):
            split_address(address)
        if bool(self.cert) != bool(self.cert_key):
            raise SetupError("a client certificate and its private key go together; give both")
        options = [*_OPTIONS, ("grpc.default_authority", authority)] if authority else _OPTIONS
        if not self.secure:
            return library.insecure_channel(address, options)
        tls = grpc.ssl_channel_credentials(read_pem(self.ca), read_pem(self.cert_key), read_pem(self.cert))
        return library.secure_channel(address, tls, options)

    def explain(self, call: Any, address: str) -> PagelensError:
        """The error of a failed call. gRPC gives one code for every failure to connect, so its text is read."""
        error = from_call(call)
        if error.reason != "UNREACHABLE":
            return error
        text = str(error).lower()
        for sign, advice in _TLS_SIGNS:
            if re.search(sign, text):
                return SetupError(f"cannot connect to {address}: {advice}")
        if "refused" in text or "no such file" in text:
            advice = "nothing listens there; check the address, or start the server"
        elif "resol" in text or "dns" in text:
            advice = "its name does not resolve; check the address"
        elif "failed to connect" not in text:
            advice = "the connection was lost"
        elif "timed out" in text or "timeout" in text:
            advice = "it does not answer; check the address and the network"
        elif self.secure:
            advice = "it hung up in the TLS handshake; check that it uses TLS and accepts this client's certificate"
        else:
            advice = "it hung up; check that it is a gRPC port, and whether it needs TLS"
        return Unavailable(f"cannot reach {address}: {advice}", "UNREACHABLE")


_TLS_SIGNS = [
    ("hostname verification|peer name", "its TLS certificate is for another name; dial the name in the certificate"),
    ("certificate has expired", "its TLS certificate has expired; renew it"),
    ("certificate_verify_failed", "its TLS certificate is not trusted; name the CA that signed it"),
    ("wrong_version_number", "it does not use TLS; turn TLS off, or give the server a certificate"),
    ("alert|certificate_required", "it refused this client's certificate; give one that its CA signed"),
]
