"""HTTP search beside gRPC search, and what thumbnails and heat maps cost.

python -m benchmarks.http_search [PDF...]

The pod is simulated and takes no time, so that nothing hides the cost of the two edges. Both sides use a bare blocking
client on one connection, build each request and decode each reply.
"""

import http.client
import itertools
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from threading import Event
from typing import Any
from urllib.parse import urlencode

import grpc

from benchmarks.measuring import machine, row
from pagelens import Client
from pagelens_proto.channel import Credentials
from pagelens_proto.v1 import gateway_pb2, gateway_pb2_grpc
from tests.support.processes import ROOT, Servers, free_address

QUERY = "why did gross margin and operating income fall this year"
SEARCHES, ROUNDS, LOAD_SECONDS = 600, 7, 3
THUMBNAIL_PIXELS, PAGE_PIXELS = 200_000, 3_000_000  # as the web page asks


class Http:
    def __init__(self, address: str) -> None:
        self._connection = http.client.HTTPConnection(address)

    def fetch(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self._connection.request(method, path, body)
        reply = self._connection.getresponse()
        content = reply.read()
        if reply.status >= 300:
            raise RuntimeError(content)
        return content

    def post(self, operation: str, **fields: object) -> Any:
        return json.loads(self.fetch("POST", f"/v1/{operation}", json.dumps(fields).encode()))


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def compare(web: Http, stub: Any) -> None:
    row("search", "gRPC p50 ms", "HTTP p50 ms", "ratio")
    for name, k, mode in [
        ("text", 10, "hybrid"),
        ("text", 100, "hybrid"),
        ("text", 10, "keyword"),
        ("visual", 10, "maxsim"),
    ]:
        fields = {"collection": name, "text": QUERY, "k": k}

        def by_grpc(fields: Any = fields, mode: str = mode) -> object:
            hits = stub.Search(gateway_pb2.SearchRequest(**fields, mode=f"MODE_{mode.upper()}")).hits
            return [(hit.document, hit.page) for hit in hits]

        def by_http(fields: Any = fields, mode: str = mode) -> object:
            return [(hit["document"], hit["page"]) for hit in web.post("search", **fields, mode=mode)["hits"]]

        assert by_grpc() == by_http()
        pairs = [(milliseconds(by_grpc), milliseconds(by_http)) for _ in range(SEARCHES)]
        over_grpc, over_http = map(median, zip(*pairs, strict=True))
        row(f"{name}, {mode}, k = {k}", over_grpc, over_http, over_http / over_grpc)


def searches_a_second(stub: Any, beside: Callable[[], object] | None) -> tuple[float, float]:
    """Of four callers, and how often `beside` ran meanwhile."""
    stop, request = Event(), gateway_pb2.SearchRequest(collection="visual", text=QUERY)

    def repeat(work: Callable[[], object]) -> float:
        count, began = 0, time.perf_counter()
        while not stop.is_set():
            work()
            count += 1
        return count / (time.perf_counter() - began)

    with ThreadPoolExecutor(5) as threads:
        callers = [threads.submit(repeat, partial(stub.Search, request)) for _ in range(4)]
        other = threads.submit(repeat, beside) if beside else None
        time.sleep(LOAD_SECONDS)
        stop.set()
        return sum(caller.result() for caller in callers), other.result() if other else 0.0


def look(address: str, web: Http, stub: Any) -> None:
    hits = [
        {"document": one["document"], "page": one["page"]}
        for one in web.post("search", collection="text", text=QUERY)["hits"]
    ]
    fresh, turn = itertools.count(), itertools.cycle(hits)  # a size that is new is not in the cache
    browser = ThreadPoolExecutor(6)

    def picture(pixels: int, hit: dict[str, Any]) -> bytes:
        return Http(address).fetch("GET", f"/v1/page.jpg?{urlencode(hit | {'collection': 'text', 'pixels': pixels})}")

    def thumbnails(cached: bool) -> object:
        return list(browser.map(partial(picture, THUMBNAIL_PIXELS - (0 if cached else next(fresh))), hits))

    def heat_map(collection: str) -> object:
        return web.post("get-heat-map", collection=collection, text=QUERY, **next(turn))

    row("what", "ms")
    row(f"{len(hits)} thumbnails, the first since the gateway started", milliseconds(partial(thumbnails, False)))
    for name, work in {
        f"{len(hits)} thumbnails, cold": partial(thumbnails, False),
        f"{len(hits)} thumbnails, cached": partial(thumbnails, True),
        "a page for the viewer, cold": lambda: picture(PAGE_PIXELS - next(fresh), next(turn)),
        "a heat map from word boxes": partial(heat_map, "text"),
        "a heat map from the patch grid": partial(heat_map, "visual"),
        "a heat map of a pooled page, embedded again": partial(heat_map, "pooled"),
    }.items():
        row(name, median(milliseconds(work) for _ in range(ROUNDS)))
    row("beside four callers that search", "searches a second", "share kept", "done a second")
    alone, _ = searches_a_second(stub, None)
    row("nothing", alone, 1.0, "")
    for name, work in {
        "cold sets of thumbnails": partial(thumbnails, False),
        "heat maps": partial(heat_map, "visual"),
    }.items():
        rate, done = searches_a_second(stub, work)
        row(f"{name}, without pause", rate, rate / alone, done)


def main(files: list[Path]) -> None:
    with Servers() as servers:
        pods, address = [servers.pod("--name=text", "--text-only"), servers.pod("--name=visual")], free_address()
        gateway = servers.gateway([pod.ready() for pod in pods], f"--http={address}").ready()
        for name, settings in {"text": {}, "visual": {}, "pooled": {"pool": 2}}.items():
            with Client(gateway.address, collection=name, model=name.replace("pooled", "visual"), **settings) as lens:
                pages = sum(one.pages for one in lens.index(files, ocr=False).documents)
                lens.optimize()
        gateway.stop()
        gateway.start().ready()
        print(f"{machine()}; {pages} pages; simulated pods")
        with Credentials().dial(grpc, gateway.address) as channel:
            web, stub = Http(address), gateway_pb2_grpc.GatewayServiceStub(channel)
            compare(web, stub)
            look(address, web, stub)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]] or sorted((ROOT / "examples/docs").glob("*.pdf")))
