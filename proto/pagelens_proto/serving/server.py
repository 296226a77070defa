"""A gRPC server's life: listen, report health, drain."""

import asyncio
import logging
import signal
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from pagelens_proto import limits
from pagelens_proto.channel import KEEPALIVE_MS, is_loopback, join_address, read_pem, split_address
from pagelens_proto.errors import SetupError, Unavailable
from pagelens_proto.serving import calls

log = logging.getLogger("pagelens.server")

_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    # Between these two, 8 and 16 KiB by default, gRPC refuses calls at random. An end user may have many groups.
    ("grpc.max_metadata_size", limits.HEADER_BYTES),
    ("grpc.absolute_max_metadata_size", limits.HEADER_BYTES),
    # Otherwise a second server shares the port without a word.
    ("grpc.so_reuseport", 0),
    # Callers' keepalive pings must be permitted, or their calls are killed.
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
    ("grpc.keepalive_permit_without_calls", 1),
    # Frees the work of a caller that vanished.
    ("grpc.keepalive_time_ms", 60_000),
    # gRPC cancels calls at random, probes too, once 1,000 wait for the event loop. Admission is the handlers' job.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
]


@dataclass(frozen=True)
class Listener:
    """An address, and who may call there."""

    address: str
    keys: calls.Keys | None = None
    no_auth: bool = False
    cert: Path | None = None
    cert_key: Path | None = None
    client_ca: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.cert_key) or (self.client_ca and not self.cert):
            raise SetupError("TLS needs both --tls-cert and --tls-key; give both")
        if not (self.keys or self.no_auth or is_loopback(self.address)):
            raise SetupError(
                f"{self.address} can be reached from other machines; set PAGELENS_API_KEY, "
                "or pass --no-auth to serve with no key"
            )

    def bind(self, server: grpc.aio.Server) -> str:
        """Returns the address, with the port that the system chose if it was 0."""
        tls = self._tls()
        try:
            port = server.add_secure_port(self.address, tls) if tls else server.add_insecure_port(self.address)
        except RuntimeError as error:
            message = f"cannot listen on {self.address}: it is in use, or not this machine's; choose another address"
            raise SetupError(message) from error
        return self.address if self.address.startswith("unix:") else join_address(split_address(self.address)[0], port)

    def ssl_context(self) -> ssl.SSLContext | None:
        if not (read_pem(self.cert) and read_pem(self.cert_key)):
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(str(self.cert), str(self.cert_key), password="")
        except ssl.SSLError as error:
            raise SetupError(f"{self.cert_key} is not the unencrypted key of {self.cert}; check both") from error
        if read_pem(self.client_ca):
            context.verify_mode = ssl.CERT_REQUIRED
            try:
                context.load_verify_locations(self.client_ca)
            except ssl.SSLError as error:
                raise SetupError(f"{self.client_ca} holds no certificate; check the TLS settings") from error
        return context

    def _tls(self) -> grpc.ServerCredentials | None:
        cert, key, client_ca = read_pem(self.cert), read_pem(self.cert_key), read_pem(self.client_ca)
        if not (cert and key):
            return None
        self.ssl_context()  # gRPC would report a bad pair as a failure to bind
        return grpc.ssl_server_credentials([(key, cert)], client_ca, require_client_auth=bool(client_ca))


class Server:
    """Live from `listen`; ready from `set_ready` until `drain`."""

    def __init__(self, service: ServiceDescriptor, servicer: object) -> None:
        self.stopping = asyncio.Event()
        self._service, self._servicer = service, servicer
        self._health = health.aio.HealthServicer()
        self._servers: list[grpc.aio.Server] = []
        self._calls = 0
        self._state = "starting"

    def stop_on_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.stopping.set)

    async def listen(self, listener: Listener, health_only: bool = False) -> str:
        if not self._servers:
            await self._report("", False)
            await self.set_live(True)
        server = grpc.aio.server(options=_OPTIONS)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        if not health_only:
            server.add_generic_rpc_handlers([calls.handlers(self._service, self._servicer, self.gate(listener))])
            names = [self._service.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
            reflection.enable_server_reflection(names, server)
        address = listener.bind(server)
        await server.start()
        self._servers.append(server)
        log.info("listening on %s", address, extra={"address": address})
        return address

    def gate(self, listener: Listener) -> calls.Gate:
        """Calls that pass it are refused unless the server is ready, and are waited for when it drains."""
        return calls.Gate(listener.keys, self._admit)

    async def listen_for_probes(self, address: str | None) -> None:
        """Kubernetes probes speak no TLS, so they may have a port of their own."""
        if address:
            await self.listen(Listener(address, no_auth=True), health_only=True)

    async def set_ready(self, ready: bool = True) -> None:
        """Calls are taken either way, so that those which still come learn what is wrong."""
        self._state = "ready"
        await self._report("", ready)
        await self._report(self._service.full_name, ready)
        if ready:
            log.info("ready")

    async def set_live(self, live: bool) -> None:
        await self._report("liveness", live)

    async def drain(self, seconds: float) -> None:
        """Refuse new calls, let those in flight finish, and close."""
        self._state = "draining"
        await self._report("", False)
        await self._report(self._service.full_name, False)
        # Not the server's own grace period, which an open health Watch would use up.
        deadline = asyncio.get_running_loop().time() + seconds
        while self._calls and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.01)
        await asyncio.gather(*(server.stop(0.5) for server in self._servers))

    def _admit(self, when_done: calls.WhenDone) -> None:
        if self._state != "ready":
            raise Unavailable(f"the server is {self._state}; try again shortly", retry_after=0.5)
        self._calls += 1
        when_done(self._finished)

    def _finished(self) -> None:
        self._calls -= 1

    async def _report(self, service: str, serving: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        await self._health.set(service, statuses.SERVING if serving else statuses.NOT_SERVING)
