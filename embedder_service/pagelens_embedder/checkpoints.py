"""Finding a checkpoint's files, naming their content, and keeping what is made from them."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants as hub

from pagelens_proto import disk
from pagelens_proto.errors import SetupError

_HUB_NAME = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\w[\w./-]*))?")
# Below this, hashing a file is no slower than looking its hash up.
_SMALL_BYTES = 4 * 2**20


def fetch(name: str, patterns: Sequence[str]) -> Path:
    """The folder of a model named by a folder, a hub name or `hub/name@revision`.

    Only files that match `patterns` are downloaded. A cached model is used as it is, without asking the hub.
    """
    if name and (folder := Path(name).expanduser()).is_dir():
        return folder.resolve()
    if not (match := _HUB_NAME.fullmatch(name)):
        raise SetupError(f"there is no model folder {name!r}; give a folder, or a hub name such as owner/model")
    repository, revision = match[1], match[2] or "main"

    # Importing the hub's client would be a third of a cold start, so a snapshot once seen whole is remembered.
    if snapshot := _snapshot(repository, revision):
        with suppress(OSError, ValueError):
            listed = _recall(_key("snapshot", snapshot, *patterns))
            if listed and all((snapshot / file).exists() for file in json.loads(listed)):
                return snapshot
    snapshot = _download(repository, revision, patterns)
    files = [str(file.relative_to(snapshot)) for file in snapshot.rglob("*")]
    _remember(_key("snapshot", snapshot, *patterns), json.dumps(files))
    return snapshot


def digest(files: Iterable[Path]) -> str:
    """A SHA-256 of the files' contents, whatever their names, order and place."""
    try:
        return hashlib.sha256(" ".join(sorted(map(_file_hash, files))).encode()).hexdigest()
    except OSError as error:
        raise SetupError(f"cannot read {error.filename}: {error.strerror}; check the model's folder") from error


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """The cache's folder `name`. If there is none, `build` fills an empty one, which appears whole or not at all."""
    if folder := _find(name):
        return folder
    from filelock import FileLock  # Slow to import, and a warm start builds nothing.

    problems = []
    for cache in _caches():
        folder, partial = cache / name, cache / f"{name}.partial"
        try:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Pods that start together build once, and what a killed one left is cleared by the next.
            with FileLock(cache / ".lock" / name):
                if not folder.is_dir():
                    _build(partial, build)
                    partial.rename(folder)
        except OSError as error:
            problems.append(f"{cache} ({error.strerror})")
        else:
            return folder
    raise SetupError(f"cannot write to {' or '.join(problems)}; set XDG_CACHE_HOME to a writable folder with room")


def _build(folder: Path, build: Callable[[Path], object]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        build(folder)
        for path in folder.iterdir():
            disk.sync(path)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _caches() -> list[Path]:
    """The user's cache folder, then a temporary one for pods whose home is read-only."""
    caches = []
    with suppress(RuntimeError):  # The user may have no home.
        caches.append(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pagelens")
    with suppress(OSError):
        spare = Path(tempfile.gettempdir()) / f"pagelens-cache-{os.getuid()}"
        spare.mkdir(mode=0o700, exist_ok=True)
        # Anyone may create that name, and a model read from it would be theirs.
        if spare.lstat().st_uid == os.getuid():
            caches.append(spare)
    return caches


def _find(name: str) -> Path | None:
    for cache in _caches():
        with suppress(OSError):
            if (cache / name).is_dir():
                return cache / name
    return None


def _key(kind: str, *parts: object) -> str:
    return f"{kind}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:32]}"


def _recall(key: str) -> str | None:
    with suppress(OSError):
        if folder := _find(key):
            return (folder / "note").read_text()
    return None


def _remember(key: str, note: str) -> None:
    with suppress(SetupError):  # A note only saves time.
        cached(key, lambda folder: (folder / "note").write_text(note))


def _file_hash(file: Path) -> str:
    status = file.stat()
    if file.is_symlink():
        # The hub's cache links each large file to a blob that is named by its SHA-256.
        blob = file.readlink()
        if blob.parts[-3:-1] == ("..", "blobs") and re.fullmatch(r"[0-9a-f]{64}", blob.name):
            return blob.name
    key = _key("hash", file.resolve(), status.st_size, status.st_mtime_ns)
    if status.st_size > _SMALL_BYTES and (known := _recall(key)):
        return known
    with file.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    if status.st_size > _SMALL_BYTES:
        _remember(key, found)
    return found


def _snapshot(repository: str, revision: str) -> Path | None:
    """Where the hub's cache has this revision, by its documented layout."""
    root = Path(hub.HF_HUB_CACHE).resolve() / f"models--{repository.replace('/', '--')}"
    with suppress(OSError):
        ref = root / "refs" / revision
        snapshot = root / "snapshots" / (ref.read_text() if ref.is_file() else revision)
        if snapshot.is_dir():
            return snapshot
    return None


def _download(repository: str, revision: str, patterns: Sequence[str]) -> Path:
    hub.HF_HUB_DISABLE_TELEMETRY = True
    from huggingface_hub import errors, snapshot_download

    def snapshot(offline: bool) -> Path:
        return Path(
            snapshot_download(repository, revision=revision, allow_patterns=list(patterns), local_files_only=offline)
        )

    with suppress(OSError, ValueError):
        return snapshot(offline=True)
    try:
        return snapshot(offline=False)
    except Exception as error:  # The hub's client lets through the errors of its HTTP and Xet libraries.
        root = error.__cause__ or error
        status = getattr(getattr(root, "response", None), "status_code", None)
        if hub.HF_HUB_OFFLINE:
            why = "it is not in the cache, and HF_HUB_OFFLINE is set; unset that, or name a folder that holds it"
        elif isinstance(error, errors.RevisionNotFoundError):
            why = f"it has no revision {revision!r}; check what follows the @"
        elif isinstance(error, errors.GatedRepoError):
            why = "it is gated; accept its terms on the hub and set HF_TOKEN"
        elif status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            why = "there is no such folder, and the hub has no such model or refuses it; check the name and HF_TOKEN"
        elif isinstance(error, OSError) and error.errno and error.filename:
            why = f"{error.filename}: {error.strerror}; set HF_HOME to a writable folder with room"
        else:
            cause = str(root).strip().partition("\n")[0] or type(root).__name__
            why = f"the download failed ({cause}); check the network, or name a folder that holds it"
        raise SetupError(f"cannot get the model {repository}: {why}") from error
