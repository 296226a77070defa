"""Real servers in processes of their own, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from pagelens_proto.channel import Credentials

ROOT = Path(__file__).parents[2]
PAGELENS = [sys.executable, "-m", "pagelens"]


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def environment(**more):
    return {key: value for key, value in os.environ.items() if not key.startswith("PAGELENS_")} | more


def wait_until(condition, seconds=30):
    """The condition's first true value. The time is a guard against hanging, never a target."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def serving(address, service="", timeout=1):
    with Credentials().dial(grpc, address) as channel:
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service), timeout)
        except grpc.RpcError:
            return False
    return reply.status == reply.SERVING


def pagelens(*arguments, cwd=None, **variables):
    command = [*PAGELENS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(**variables), cwd=cwd, timeout=1800)


def pagelens_json(*arguments, **variables):
    done = pagelens(*arguments, "--json", **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Server:
    def __init__(self, command, address, variables):
        self.command, self.address, self._variables = [*map(str, command)], address, variables
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=self._log, env=environment(**self._variables), cwd=ROOT)
        return self

    def ready(self, address=None):
        wait_until(lambda: self.process.poll() is not None or serving(address or self.address), 120)
        assert self.process.poll() is None, self.log
        return self

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def send(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGKILL):
        self.send(number)
        return self.process.wait(60)

    def close(self):
        if self.process.poll() is None:
            self.send(signal.SIGCONT)
            self.send(signal.SIGTERM)
            try:
                self.process.wait(3)
            except subprocess.TimeoutExpired:
                self.stop()
        self._log.close()


class Servers(ExitStack):
    """Starts servers, without waiting for them, and stops them all on exit."""

    def start(self, command, address=None, **variables):
        address = address or free_address()
        server = Server([*command, "--listen", address], address, variables)
        self.callback(server.close)
        return server

    def pod(self, *flags, address=None):
        return self.start([sys.executable, "-m", "tests.support.pod", *flags], address, OPENBLAS_NUM_THREADS="1")

    def embedder(self, *flags, **variables):
        return self.start([*PAGELENS, "embedder", *flags], **variables)

    def gateway(self, pods, *flags, data=None, **variables):
        data = data or self.enter_context(tempfile.TemporaryDirectory())
        embedders = [f"--embedder={getattr(pod, 'address', pod)}" for pod in pods]
        server = self.start([*PAGELENS, "gateway", "--data", data, *embedders, *flags], **variables)
        server.data = Path(data)
        return server
