"""The ways into a gateway. Each has a method for every feature that it offers, under the same name."""

import base64
import hashlib
import json
import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import grpc

from benchmarks.http_search import Http
from pagelens import Client
from pagelens_proto.channel import Credentials
from pagelens_proto.v1 import gateway_pb2 as pb
from pagelens_proto.v1 import gateway_pb2_grpc
from tests.support.processes import PAGELENS, Servers, free_address, pagelens_json

FILES_AT_ONCE, CHUNK_BYTES = 16, 2**20  # as the client sends them


@dataclass(frozen=True)
class Addresses:
    grpc: str
    http: str


class Cli:
    def __init__(self, addresses: Addresses, _: ExitStack) -> None:
        self._address = addresses.grpc

    def _run(self, *arguments: object) -> Any:
        return pagelens_json(*arguments, "--gateway", self._address)

    def help(self) -> None:
        subprocess.run([*PAGELENS, "--help"], check=True, capture_output=True)

    def ping(self) -> None:
        self._run("status")

    def start(self, data: Path, _: ExitStack) -> None:
        pagelens_json("list", "--data", data)

    def index(self, paths: list[Path]) -> None:
        self._run("index", paths[0] if len(paths) == 1 else paths[0].parent)

    index_again = index

    def prune(self, folder: Path) -> None:
        assert self._run("index", folder, "--prune")["pruned"]

    def search(self, text: str, mode: str, exact: bool = False, where: str = "") -> None:
        assert self._run("search", text, "--mode", mode, *["--exact"] * exact, *["--where", where] * bool(where))[
            "hits"
        ]

    def heat_map(self, document: str, text: str) -> None:
        assert self._run("heatmap", document, 1, text)["regions"]

    def documents(self) -> None:
        assert self._run("list")["documents"]

    def evaluate(self, labels: Path) -> None:
        assert self._run("eval", labels)["ndcg@10"] > 0.9

    def check(self) -> None:
        self._run("check")

    def backup(self, folder: Path) -> None:
        self._run("backup", folder)

    def reindex(self) -> None:
        self._run("reindex", "--storage", "bits")

    def delete(self, document: str) -> None:
        self._run("delete", document)


class Library:
    def __init__(self, addresses: Addresses, stack: ExitStack) -> None:
        self._lens = lens = stack.enter_context(Client(addresses.grpc))
        self.ping, self.optimize, self.documents, self.backup = lens.status, lens.optimize, lens.documents, lens.backup

    def start(self, data: Path, stack: ExitStack) -> None:
        stack.enter_context(Client(data=data)).documents()

    def index(self, paths: list[Path]) -> None:
        self._lens.index(paths[0] if len(paths) == 1 else paths[0].parent)

    index_again = index

    def prune(self, folder: Path) -> None:
        assert self._lens.index(folder, prune=True).pruned

    def search(self, text: str, mode: Any, exact: bool = False, where: str = "") -> None:
        assert self._lens.search(text, mode=mode, exact=exact, where=where or None)

    def heat_map(self, document: str, text: str) -> None:
        assert self._lens.heat_map(document, 1, text).regions

    def check(self) -> None:
        assert not self._lens.check().damage

    def reindex(self) -> None:
        self._lens.reindex(storage="bits")

    def delete(self, document: str) -> None:
        assert self._lens.delete(document)


class Wire(ABC):
    """What a program with no client library does, over either protocol."""

    @abstractmethod
    def _upload(self, name: str, content: bytes, sha256: str) -> None: ...

    @abstractmethod
    def _backup(self) -> Iterator[tuple[str, bytes]]: ...

    def index(self, paths: list[Path]) -> None:
        def send(path: Path) -> None:
            self._upload(str(path), content := path.read_bytes(), hashlib.sha256(content).hexdigest())

        with ThreadPoolExecutor(FILES_AT_ONCE) as threads:
            list(threads.map(send, paths))

    index_again = index

    def backup(self, folder: Path) -> None:
        for name, chunk in self._backup():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("ab") as file:
                file.write(chunk)
        os.sync()


class Grpc(Wire):
    def __init__(self, addresses: Addresses, stack: ExitStack) -> None:
        channel = stack.enter_context(Credentials().dial(grpc, addresses.grpc))
        self._stub: Any = gateway_pb2_grpc.GatewayServiceStub(channel)

    def _upload(self, name: str, content: bytes, sha256: str) -> None:
        header = pb.UploadRequest(header={"target": {"document": name}, "size": len(content), "sha256": sha256})
        chunks = [pb.UploadRequest(chunk=content[at : at + CHUNK_BYTES]) for at in range(0, len(content), CHUNK_BYTES)]
        assert list(self._stub.Upload(iter([header, *chunks])))[-1].done.pages

    def _backup(self) -> Iterator[tuple[str, bytes]]:
        return ((reply.file, reply.chunk) for reply in self._stub.Backup(pb.BackupRequest()))

    def ping(self) -> None:
        self._stub.Status(pb.StatusRequest())

    def start(self, data: Path, stack: ExitStack) -> None:
        gateway = stack.enter_context(Servers()).gateway([], data=data).ready()
        Grpc(Addresses(gateway.address, ""), stack).documents()

    def optimize(self) -> None:
        self._stub.Optimize(pb.OptimizeRequest())

    def search(self, text: str, mode: str, exact: bool = False, where: str = "") -> None:
        assert self._stub.Search(
            pb.SearchRequest(text=text, mode=f"MODE_{mode.upper()}", exact=exact, where=where)
        ).hits

    def heat_map(self, document: str, text: str) -> None:
        assert self._stub.GetHeatMap(pb.GetHeatMapRequest(document=document, page=1, text=text)).regions

    def documents(self) -> None:
        request = pb.ListDocumentsRequest()
        while token := self._stub.ListDocuments(request).next_page_token:
            request.page_token = token

    def check(self) -> None:
        assert not self._stub.Check(pb.CheckRequest()).damage

    def reindex(self) -> None:
        assert list(self._stub.Reindex(pb.ReindexRequest(layout={"storage": "STORAGE_BITS"})))[-1].model

    def delete(self, document: str) -> None:
        assert self._stub.DeleteDocument(pb.DeleteDocumentRequest(document=document)).deleted


class Json(Wire):
    def __init__(self, addresses: Addresses, _: ExitStack) -> None:
        self._address, self._web = addresses.http, Http(addresses.http)

    def _upload(self, name: str, content: bytes, sha256: str) -> None:
        Http(self._address).fetch("POST", f"/v1/upload?{urlencode({'document': name, 'sha256': sha256})}", content)

    def _backup(self) -> Iterator[tuple[str, bytes]]:
        lines = map(json.loads, self._web.fetch("POST", "/v1/backup", b"{}").splitlines())
        return ((line["file"], base64.b64decode(line["chunk"])) for line in lines)

    def ping(self) -> None:
        self._web.post("status")

    def start(self, data: Path, stack: ExitStack) -> None:
        stack.enter_context(Servers()).gateway([], f"--http={(address := free_address())}", data=data).ready()
        Json(Addresses("", address), stack).documents()

    def optimize(self) -> None:
        self._web.post("optimize")

    def search(self, text: str, mode: str, exact: bool = False, where: str = "") -> None:
        assert self._web.post("search", text=text, mode=mode, exact=exact, where=where)["hits"]

    def heat_map(self, document: str, text: str) -> None:
        assert self._web.post("get-heat-map", document=document, page=1, text=text)["regions"]

    def documents(self) -> None:
        token = ""
        while token := self._web.post("list-documents", page_token=token)["next_page_token"]:
            pass

    def check(self) -> None:
        assert not self._web.post("check")["damage"]

    def reindex(self) -> None:
        assert self._web.post("reindex", layout={"storage": "bits"})["model"]

    def delete(self, document: str) -> None:
        assert self._web.post("delete-document", document=document)["deleted"]
