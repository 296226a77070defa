"""The `pagelens` command. Commands import the client when they run, so that help and servers start quickly."""

import os
import sys
from importlib.util import find_spec

# Each server's module and first arguments, and a package that shows whether its extra is installed.
SERVERS = {
    "serve": (["pagelens_gateway", "--local-embedder"], "tokenizers", "local"),
    "gateway": (["pagelens_gateway"], "pypdfium2", "gateway"),
    "embedder": (["pagelens_embedder"], "tokenizers", "local"),
}


def main() -> None:
    # Otherwise gRPC writes its own account of a failure beside ours.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # For the servers. glibc would map and unmap every message of pages, and the page faults would halve their speed.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * 2**20))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(512 * 2**20))
    name, *arguments = sys.argv[1:] or [""]
    if name in SERVERS:
        module, package, extra = SERVERS[name]
        if find_spec(package) is None or find_spec("grpc_health") is None:
            sys.exit(f'pagelens: {name} needs the {extra} extra: in the checkout, run pip install ".[{extra}]"')
        # In this same process, so that signals reach the server.
        os.execv(sys.executable, [sys.executable, "-P", "-m", *module, *arguments])
    from pagelens.cli.app import run

    run()
