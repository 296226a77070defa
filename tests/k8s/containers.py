"""An overlay's containers as local processes, with their own commands and environments.

What differs from a cluster: addresses are on loopback, volumes are folders, `cuda` is `cpu`, and the model cache holds
ColBERTv2 under whichever name the overlay gives.
"""

import os
import re
import urllib.request
from collections import defaultdict
from pathlib import Path

import trustme
from prometheus_client.parser import text_string_to_metric_families

from pagelens import Client
from pagelens_embedder.colbert import DEFAULT_MODEL
from pagelens_embedder.colbert.checkpoint import Checkpoint
from tests.k8s.manifests import container_of, keys, of_kind, pod_of, variables_of, workloads
from tests.support.processes import PAGELENS, Server, free_address, serving, wait_until

GATEWAY, EMBEDDER = "pagelens-gateway", "pagelens-embedder"


class Cluster:
    def __init__(self, overlay, folder, servers, warm):
        """`warm` keeps the compiled kernel from one test to the next."""
        self.overlay, self._folder, self._servers, self._warm = overlay, folder, servers, warm
        self._addresses = defaultdict(free_address)
        self._authority = trustme.CA()
        self.running = {}

    def address(self, name, port):
        """Where a workload's port is. It may be given by its name."""
        ports = {one["name"]: one["containerPort"] for one in container_of(workloads(self.overlay)[name])["ports"]}
        return self._addresses[name, ports.get(port, port)]

    def model(self, name=EMBEDDER):
        return variables_of(self.overlay, workloads(self.overlay)[name])["PAGELENS_MODEL"]

    def start(self, name):
        workload = workloads(self.overlay)[name]
        container, mounts = container_of(workload), self.mounts(name)
        program, *arguments = (self._local(name, word, mounts) for word in container["command"] + container["args"])
        assert program == "pagelens"
        variables = {key: self._local(name, text, mounts) for key, text in variables_of(self.overlay, workload).items()}
        variables |= {"HOME": mounts["/tmp"], "TMPDIR": mounts["/tmp"], "HF_ENDPOINT": f"http://{free_address()}"}
        self._fill(name, variables)
        server = self.running[name] = Server([*PAGELENS, *arguments], None, variables)
        self._servers.callback(server.close)
        return server

    def probe(self, name, kind):
        probe = container_of(workloads(self.overlay)[name])[f"{kind}Probe"]
        address = self.address(name, probe["grpc"]["port"])
        return serving(address, probe["grpc"].get("service", ""), probe["timeoutSeconds"])

    def started(self, name):
        server = self.running[name]
        wait_until(lambda: server.process.poll() is not None or self.probe(name, "startup"), 240)
        assert server.process.poll() is None, server.log

    def client(self, **settings):
        settings.setdefault("api_key", keys()["stringData"]["gateway-accepts"])
        if "/tls" in self.mounts(GATEWAY):
            settings.setdefault("tls_ca", Path(self.mounts(GATEWAY)["/tls"], "ca.crt"))
        return self._servers.enter_context(Client(self._through_service(GATEWAY, 50051), **settings))

    def families(self, name, port="metrics"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.address(name, port)}/metrics", timeout=10) as reply:
            return list(text_string_to_metric_families(reply.read().decode()))

    def scrape(self, name, port="metrics"):
        return [one for family in self.families(name, port) for one in family.samples]

    def mounts(self, name):
        workload, mounts = workloads(self.overlay)[name], {}
        volumes = {volume["name"]: volume for volume in pod_of(workload)["volumes"]}
        for mount in container_of(workload)["volumeMounts"]:
            volume = volumes.get(mount["name"], {})  # a StatefulSet's claims are not listed there
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            folder = self._folder / (claim or f"{name}-{mount['name']}")
            if not folder.exists():
                folder.mkdir()
                if "secret" in volume:
                    self._issue_certificate(folder)
            mounts[mount["mountPath"]] = str(folder)
        return mounts

    def _issue_certificate(self, folder):
        certificate = self._authority.issue_cert("localhost")
        certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        certificate.private_key_pem.write_to_path(folder / "tls.key")
        self._authority.cert_pem.write_to_path(folder / "ca.crt")

    def _through_service(self, name, port):
        (service,) = (one for one in of_kind(self.overlay, "Service") if one["metadata"]["name"] == name)
        (target,) = (one["targetPort"] for one in service["spec"]["ports"] if one["port"] == port)
        return self.address(name, target).replace("127.0.0.1", "localhost")

    def _local(self, name, word, mounts):
        flag, value = re.fullmatch(r"(--[\w-]+=|)(.*)", word).groups()
        if value.startswith("/"):
            root, _, rest = value[1:].partition("/")
            assert f"/{root}" in mounts, f"{value} is on no volume, and the root is read-only"
            return f"{flag}{Path(mounts[f'/{root}'], rest)}"

        def address(match):
            host, port = match[1], int(match[2])
            return self.address(name, port) if host == "0.0.0.0" else self._through_service(host, port)

        return flag + re.sub(r"([\w.-]+):(\d+)", address, "cpu" if value == "cuda" else value)

    def _fill(self, name, variables):
        if name == GATEWAY:
            _link(Path(variables["NUMBA_CACHE_DIR"]), self._warm)
            return
        converted = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pagelens")
        _link(Path(variables["XDG_CACHE_HOME"], "pagelens"), converted)
        real = Checkpoint(DEFAULT_MODEL).folder
        model, _, revision = self.model(name).partition("@")
        repository = Path(variables["HF_HOME"], "hub", f"models--{model.replace('/', '--')}")
        _link(repository / "snapshots" / (revision or real.name), real)
        if not revision:
            (repository / "refs").mkdir(exist_ok=True)
            (repository / "refs" / "main").write_text(real.name)


def _link(path, target):
    target.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_symlink():
        path.symlink_to(target)
