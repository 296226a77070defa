"""/metrics on the port that clients can reach."""

import asyncio

from aiohttp import web
from prometheus_client import REGISTRY, Metric
from prometheus_client.exposition import choose_encoder

# Status gives collections only to keys that may read them, and embedders' addresses only to admins.
_PRIVATE_LABELS = {"collection", "endpoint"}


class _Public:
    def collect(self) -> list[Metric]:
        families = REGISTRY.collect()
        return [one for one in families if all(_PRIVATE_LABELS.isdisjoint(sample.labels) for sample in one.samples)]


async def metrics(request: web.Request, operator: bool) -> web.Response:
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    body = await asyncio.to_thread(encode, REGISTRY if operator else _Public())
    return web.Response(body=body, headers={"Content-Type": content_type})
