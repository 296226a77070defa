"""What keeps other web sites out. A browser will send their requests to any address that its user can reach."""

import ipaddress
from collections.abc import Collection

from aiohttp import web
from yarl import URL

from pagelens_proto.errors import Forbidden

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def check_site(request: web.Request, keyed: bool, names: Collection[str]) -> None:
    """`names` are the host names that the operator has given the gateway."""
    host, origin = request.headers.get("Host", "").lower(), request.headers.get("Origin")
    # A site can point its own name at this machine, and is then of the same origin. It cannot do that with a bare
    # address, and it has no key.
    if not keyed and not (_is_address(name := _host_of(f"http://{host}")) or name == "localhost" or name in names):
        raise Forbidden(f"this gateway has no key, and is not known as {name[:100]!r}; add that with --http-name")
    if origin is not None and origin.lower().partition("://")[2] != host and _host_of(origin) not in names:
        raise Forbidden("another web site cannot call this gateway; if that is its proxy, name it with --http-name")
    # Pictures and scripts are fetched with no Origin. A link to the page itself is welcome from anywhere.
    if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and request.path != "/":
        raise Forbidden("another web site cannot call this gateway; open its own page")


def _host_of(url: str) -> str:
    try:
        return URL(url).host or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
