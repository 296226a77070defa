"""From the addresses that an operator names to the pods behind them.

gRPC resolves a name again only when a connection fails, so it would never see a pod added to a headless Service.
"""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import Sequence

from pagelens_proto.channel import join_address, split_address

log = logging.getLogger("pagelens.fleet")

RESOLVE_SECONDS = 3
# A headless Service with no pods has no name. After this many such answers in a row, its old pods are forgotten.
_DENIALS = 20


async def look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    # One family only, or a pod with both kinds of address would count twice.
    family = socket.AF_INET if any(entry[0] == socket.AF_INET for entry in found) else socket.AF_INET6
    return sorted({str(entry[4][0]) for entry in found if entry[0] == family})


class Discovery:
    def __init__(self, targets: Sequence[str]) -> None:
        self._targets = {target: split_address(target) for target in targets}
        self._last: dict[str, list[str]] = {target: [] for target in targets}
        self._denials: Counter[str] = Counter()
        self.errors: dict[str, str] = {}

    async def resolve(self) -> dict[str, str]:
        """Each pod's address, with the target that named it. A name that fails keeps its last good list."""
        await asyncio.gather(*map(self._resolve, self._targets))
        return {address: target for target, addresses in self._last.items() for address in addresses}

    async def _resolve(self, target: str) -> None:
        host, port = self._targets[target]
        try:
            async with asyncio.timeout(RESOLVE_SECONDS):
                self._last[target] = [join_address(found, port) for found in await look_up(host)]
            self.errors.pop(target, None)
            self._denials[target] = 0
        except (OSError, UnicodeError) as error:
            if target not in self.errors:
                log.warning("%s does not resolve: %s", host, error)
            self.errors[target] = f"the name {host} does not resolve"
            self._denials[target] += getattr(error, "errno", None) == socket.EAI_NONAME
            if self._denials[target] >= _DENIALS:
                self._last[target] = []
