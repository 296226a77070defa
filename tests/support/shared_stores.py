"""Real S3 and Qdrant servers on loopback, and stores on them."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import urllib.request
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from qdrant_client.grpc import ListCollectionsRequest

from pagelens_gateway.index.remote.bucket import Bucket
from pagelens_gateway.index.remote.qdrant import Qdrant
from pagelens_gateway.index.remote.store import RemoteStore
from tests.support.processes import free_address, wait_until

# With all of these given, boto3 looks for credentials nowhere else.
AWS = {
    "AWS_ACCESS_KEY_ID": "test-id",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": "127.0.0.1",
}


class SeaweedFS:
    """With one bucket, "copies"."""

    available = bool(shutil.which("weed"))

    def __init__(self, folder):
        ports = set()
        while len(ports) < 8:
            ports.add(free_address().partition(":")[2])
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = dict(zip(names, ports, strict=True))
        keys = {"accessKey": AWS["AWS_ACCESS_KEY_ID"], "secretKey": AWS["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (config := Path(folder) / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            **ports,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.ip.bind": "127.0.0.1",
            "dir": folder,
            "s3": "true",
            "s3.config": config,
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "1s",
            "volume.preStopSeconds": 0,
            "master.volumeSizeLimitMB": 1000,
            "volume.max": 30,
            "volume.minFreeSpace": "100MiB",
        }
        self._log = (Path(folder) / "log").open("w")
        command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, cwd=folder)
        self.url = f"http://127.0.0.1:{ports['s3.port']}"

    def ready(self):
        self.client = wait_until(self._with_bucket, 120)
        return self

    def close(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
        self._log.close()

    def _with_bucket(self):
        assert self.process.poll() is None, Path(self._log.name).read_text()
        with suppress(OSError):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/healthz", timeout=5).close()
            client = Bucket("s3://copies", self.url)._s3
            with suppress(client.exceptions.ClientError):
                client.create_bucket(Bucket="copies")
            with suppress(client.exceptions.ClientError):
                for key in ("first", "second"):  # a new server takes one, and holds up the next for 15 s
                    client.put_object(Bucket="copies", Key=key, Body=b"1")
                return client
        return None


@dataclass
class Place:
    """A name of its own in a Qdrant and in a bucket, where several stores or gateways can meet."""

    qdrant_url: str
    s3: SeaweedFS
    key: str | None = None

    def __post_init__(self):
        self.name = f"t{secrets.token_hex(6)}"

    def open(self, folder):
        qdrant = Qdrant(f"{self.qdrant_url}/{self.name}", self.key)
        return RemoteStore(qdrant, Bucket(f"s3://copies/{self.name}", self.s3.url), Path(folder))

    @property
    def flags(self):
        names = [f"--store={self.qdrant_url}/{self.name}", f"--bucket=s3://copies/{self.name}"]
        return [*names, f"--bucket-endpoint={self.s3.url}", *[f"--store-api-key={self.key}"] * bool(self.key)]

    def drop(self):
        with closing(Qdrant(self.qdrant_url, self.key)) as qdrant:
            for one in qdrant._call(qdrant._collections.List, ListCollectionsRequest()).collections:
                if one.name.startswith(self.name):
                    qdrant.drop(one.name)

    def copies(self):
        found = self.s3.client.list_objects_v2(Bucket="copies", Prefix=f"{self.name}/{self.name}-")
        return [one["Key"] for one in found.get("Contents", ())]
