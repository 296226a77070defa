"""`pagelens gateway`, and `pagelens serve`, which is that with `--local-embedder`."""

import asyncio
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
import uvloop

from pagelens_gateway import home, memory
from pagelens_gateway.ask.settings import AskSettings
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.fleet.health import Policy
from pagelens_gateway.fleet.local import LocalEmbedders
from pagelens_gateway.index.local.store import LocalStore
from pagelens_gateway.index.store import Store
from pagelens_gateway.keys import Keyring
from pagelens_gateway.server import Gateway
from pagelens_proto.channel import Credentials, split_address
from pagelens_proto.cores import usable_cores
from pagelens_proto.errors import PagelensError, SetupError
from pagelens_proto.folder import DataFolder, default_data
from pagelens_proto.serving import options
from pagelens_proto.serving.insight import observed
from pagelens_proto.serving.server import Listener

_PAGE = "127.0.0.1:50080"


def _fleet(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Embedders", **more)


def _web(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="HTTP", **more)


def _ask(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Ask", **more)


def _shared(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Shared store", **more)


def _open_shared(url: str, key: str | None, ca: Path | None, bucket: str, endpoint: str | None, folder: Path) -> Store:
    if not (url and bucket):
        raise SetupError("a shared store needs both --store and --bucket; give both")
    if not (find_spec("qdrant_client") and find_spec("boto3")):
        raise SetupError('--store needs the qdrant extra: in the checkout, run pip install ".[qdrant]"')
    from pagelens_gateway.index.remote.bucket import Bucket
    from pagelens_gateway.index.remote.qdrant import Qdrant
    from pagelens_gateway.index.remote.store import RemoteStore

    return RemoteStore(Qdrant(url, key, ca), Bucket(bucket, endpoint), folder)


def _listed(given: list[str] | None) -> list[str]:
    return [one.strip() for some in given or () for one in some.split(",") if one.strip()]


def main(
    listen: options.Listen = "127.0.0.1:50051",
    data: Annotated[Path | None, typer.Option(help="The data folder. Default: ~/.local/share/pagelens.")] = None,
    store: Annotated[str, _shared("Keep everything in this Qdrant, and not in --data.", metavar="URL")] = "",
    store_api_key: Annotated[str | None, _shared("Qdrant's key. Safer in the variable.")] = None,
    store_ca: Annotated[Path | None, _shared("Trust this CA for Qdrant's TLS.")] = None,
    bucket: Annotated[str, _shared("Where files' copies go: s3://BUCKET/FOLDER.", metavar="URL")] = "",
    bucket_endpoint: Annotated[str | None, _shared("The S3 server, if it is not Amazon's.", metavar="URL")] = None,
    embedder: Annotated[
        list[str] | None,
        _fleet("An embedder, or a DNS name for many. Repeat it, or use commas.", metavar="HOST:PORT"),
    ] = None,
    local_embedder: Annotated[bool, _fleet("Start embedders on this machine instead.", "--local-embedder")] = False,
    model: Annotated[str, _fleet("The model of new collections.", metavar="NAME_OR_FOLDER")] = "",
    device: Annotated[options.Device, _fleet("For embedders started here.")] = options.Device.auto,
    embedder_api_key: Annotated[str | None, _fleet("The key that the embedders expect.")] = None,
    embedder_tls: Annotated[bool, _fleet("Dial with TLS, trusting the public roots.", "--embedder-tls")] = False,
    embedder_ca: Annotated[Path | None, _fleet("Dial with TLS, trusting this CA.")] = None,
    embedder_cert: Annotated[Path | None, _fleet("Show this client certificate.")] = None,
    embedder_cert_key: Annotated[Path | None, _fleet("That certificate's private key.")] = None,
    cooldown_seconds: Annotated[float, _fleet("A failed pod's first time out.", min=0.01)] = Policy.cooldown,
    attempt_seconds: Annotated[float, _fleet("The least time a pod gets for a batch.", min=0.01)] = Policy.attempt,
    outage_seconds: Annotated[float, _fleet("How long pages wait once every pod is down.", min=0)] = Policy.outage,
    wake_seconds: Annotated[float, _fleet("How long work waits for a pool scaled to zero.", min=0)] = Policy.wake,
    queue_inputs: Annotated[int, _fleet("Inputs that may wait, a lane.", min=1)] = Policy.queue_inputs,
    queue_mib: Annotated[int, _fleet("Their size, a lane.", min=1)] = Policy.queue_bytes // 2**20,
    threads: options.Threads = None,
    drain_seconds: options.DrainSeconds = 25,
    api_key: options.ApiKey = None,
    keys: Annotated[
        Path | None, typer.Option(help="A TOML file of keys with roles and groups.", rich_help_panel="Access")
    ] = None,
    no_auth: options.NoAuth = False,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    tls_client_ca: options.TlsClientCa = None,
    health: options.Health = None,
    http: Annotated[
        str | None,
        _web(f"Serve the web page, the API and /metrics here, or `off`. For `serve`: {_PAGE}.", metavar="HOST:PORT"),
    ] = None,
    http_name: Annotated[list[str] | None, _web("A host name that browsers use for it.", metavar="NAME")] = None,
    metrics: Annotated[
        str | None, _web("Also serve all of /metrics here, with no key or TLS.", metavar="HOST:PORT")
    ] = None,
    ask_url: Annotated[str, _ask("An OpenAI-compatible endpoint. Pages are sent to it.", metavar="URL")] = "",
    ask_model: Annotated[str, _ask("Its model. Default: the only one that it lists.", metavar="NAME")] = "",
    ask_api_key: Annotated[str, _ask("Its key. Safer in the variable.")] = "",
    ask_text_only: Annotated[bool, _ask("Send pages' text, not their images.", "--ask-text-only")] = False,
    ask_max_tokens: Annotated[int, _ask("The longest answer.", min=1)] = AskSettings.max_tokens,
    ask_seconds: Annotated[float, _ask("How long it may be silent.", min=0.01)] = AskSettings.seconds,
    otlp: options.Otlp = None,
    log_level: options.Level = options.LogLevel.info,
    attached: options.Attached = False,
) -> None:
    """Store documents and search them, over gRPC and HTTP."""
    targets = _listed(embedder)
    if targets and local_embedder and not attached:
        raise SetupError("`serve` starts its own embedder; to use the ones that you named, run `pagelens gateway`")
    public, site, keyring = None, None, Keyring(api_key, keys)
    if not attached:
        split_address(listen)
        public = Listener(listen, keyring.keys, no_auth, tls_cert, tls_key, tls_client_ca)
        if http != "off" and (http or local_embedder):
            site = replace(public, address=http or _PAGE)
    ask = AskSettings(ask_url, ask_model, ask_api_key, ask_text_only, ask_max_tokens, ask_seconds)
    ask.check()
    credentials = Credentials(embedder_api_key, embedder_tls, embedder_ca, embedder_cert, embedder_cert_key)
    policy = Policy(cooldown_seconds, attempt_seconds, outage_seconds, wake_seconds, queue_inputs, queue_mib * 2**20)
    # A client that starts a gateway means its data folder, whatever the variables say.
    shared, cores = bool(store or bucket) and not attached, threads or usable_cores()

    async def serve(socket: Path) -> None:
        local = LocalEmbedders(socket.parent, device.value, threads) if local_embedder and not targets else None
        opened = (
            _open_shared(store, store_api_key, store_ca, bucket, bucket_endpoint, folder.path)
            if shared
            else LocalStore(folder.path, cores)
        )
        gateway = Gateway(opened, Fleet(targets, policy, credentials, model, local), keyring, cores, ask)
        server = gateway.server
        server.stop_on_signals()
        try:
            await server.listen(Listener(f"unix:{socket}"))
            if public:
                await server.listen(public)
            await server.listen_for_probes(health)
            gateway.export_metrics()
            url = await gateway.listen_http(site, _listed(http_name), any_port=not http) if site else None
            # One client's gateway is ready sooner without the kernel, and may never need it.
            await gateway.start(warm=not attached)
            if url and local_embedder:
                print(f"The web page is at {url}", flush=True)
            if attached:
                loop = asyncio.get_running_loop()
                home.when_clients_leave(folder, lambda: loop.call_soon_threadsafe(server.stopping.set))
                print("ready", flush=True)
            elif local:
                with suppress(PagelensError):  # a store that is down has been reported
                    stored = (one.model for one in opened.collections() if one.model and not model)
                    gateway.fleet.prestart(next(stored, model))
            await server.stopping.wait()
        finally:
            await gateway.stop(0 if attached else drain_seconds)

    with ExitStack() as stack:
        temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix="pagelens-")) if shared else None
        folder = DataFolder(Path(temporary or data or default_data()))
        socket = stack.enter_context(home.claim(folder))
        with observed("gateway", log_level, None if attached else metrics, otlp):
            uvloop.run(serve(socket))


if __name__ == "__main__":
    memory.share_one_heap()
    options.run_server(main, "gateway")
