"""Power cuts and failing disks. Killing a process cannot test these: the system still writes what it was given."""

import base64
import errno
import itertools
import os
import shutil
import threading
from pathlib import Path

import apsw
import pytest

from pagelens_gateway.index import drafts
from pagelens_gateway.index.local import catalog
from pagelens_gateway.index.local.store import LocalStore
from pagelens_gateway.index.store import EVERYTHING, Binding, Search
from pagelens_proto import disk
from pagelens_proto.errors import StorageError
from tests.support.samples import unit_vectors
from tests.support.stores import ALL, put

MODEL = Binding(128, "model", "f")
SCRIPT = [("a", 3), ("b", 2), ("a", 1), ("c", 9), ("b", 0), ("c", 2), ("a", 0), ("d", 4)]  # pages; 0 deletes


def act(store, step):
    name, pages = SCRIPT[step]
    if pages:
        vectors = [unit_vectors(step * 100 + page, 40) for page in range(pages)]
        put(store, name, vectors, f"file {step}".encode(), MODEL, [f"step{step}"] * pages, metadata={"step": step})
    else:
        store.delete("c", name, EVERYTHING)


def state_after(steps):
    state = {}
    for step in steps:
        state[SCRIPT[step][0]] = step
    return {name: step for name, step in state.items() if SCRIPT[step][1]}


def state_of(store):
    """Each document's step, having checked that all of it is of that step."""
    assert not store.check().damage
    documents = store.documents(ALL, "", 100) if store.collections() else []
    state = {one.document: one.metadata.fields["step"].integer for one in documents}
    for name, step in state.items():
        pages = [(name, page + 1) for page in range(SCRIPT[step][1])]
        by_vectors = [store.search(Search(ALL, 1, unit_vectors(step * 100 + page - 1, 40)))[0] for _, page in pages]
        assert [(one.document, one.page) for one in by_vectors] == pages
        assert [(one.document, one.page) for one in store.search(Search(ALL, 99, words=[f"step{step}"]))] == pages
        assert store.get("c", name, EVERYTHING)[1].copy.read_text() == f"file {step}"
    return state


class Hooked(apsw.VFS):
    """SQLite's own file layer, which calls `hook` before each write and sync."""

    def __init__(self, hook):
        self.hook = hook
        super().__init__("hooked", "")

    def xOpen(self, name, flags):
        hook, path = self.hook, name and Path(name.filename() if isinstance(name, apsw.URIFilename) else name)

        class File(apsw.VFSFile):
            def xWrite(self, data, offset):
                hook("write", path)
                super().xWrite(data, offset)

            def xSync(self, flags):
                hook("sync", path)

        return File("", name, flags)


@pytest.fixture
def hook_disk(monkeypatch):
    """Route every sync, SQLite's writes and the segments' writes through a function of (action, path)."""
    layers = []

    def install(hook):
        layers.append(Hooked(hook))
        monkeypatch.setattr(drafts, "STAGE_BYTES", 15_000)
        monkeypatch.setattr(
            disk, "sync_descriptor", lambda number: hook("sync", Path(f"/proc/self/fd/{number}").resolve())
        )
        database = catalog.Database
        monkeypatch.setattr(catalog, "Database", lambda path: database(path, vfs="hooked"))

    if not Path("/proc/self/fd").exists():
        pytest.skip("needs /proc")
    yield install
    for layer in layers:
        layer.unregister()


def test_a_power_cut_at_any_step_loses_nothing_that_was_acknowledged(tmp_path, hook_disk, monkeypatch):
    (folder := tmp_path.resolve() / "data").mkdir()
    contents, listings, handles, cuts, acknowledged, lock = {}, {}, [], [], [], threading.Lock()

    def identity(path):
        handles.append(os.open(path, os.O_RDONLY) if "sqlite" not in path.name else -1)  # so that it is not reused
        return path.stat().st_ino

    def survivors(directory, optimistic):
        """Synced content, under the names that were synced or, if `optimistic`, under today's."""
        names = (
            {path.name: path.stat().st_ino for path in directory.iterdir()}
            if optimistic
            else listings.get(directory, {})
        )
        for name, inode in names.items():
            if (directory / name).is_dir():
                yield from survivors(directory / name, optimistic)
            elif not name.endswith(("-shm", "-journal")):
                yield (directory / name).relative_to(folder), contents.get(inode, b"")

    def hook(action, path):
        if action == "sync" and path and path.is_relative_to(folder):
            with lock:
                cuts.extend((len(acknowledged), dict(survivors(folder, names))) for names in (False, True))
                if path.is_dir():
                    listings[path] = {child.name: identity(child) for child in path.iterdir()}
                    return
                # Not by opening it here: closing any descriptor would drop SQLite's locks on the file.
                contents[identity(path)] = (
                    os.popen(f"base64 -w0 '{path}'").read() if "sqlite" in path.name else path.read_bytes()
                )
                if path.name.endswith("-wal"):  # SQLite syncs the folder for a new log
                    listings.setdefault(folder, {})[path.name] = identity(path)

    hook_disk(hook)
    store = LocalStore(folder, 1, segment_bytes=30_000)
    for step in range(len(SCRIPT)):
        act(store, step)
        acknowledged.append(step)
        hook("sync", folder / "spool")
        store.optimize("c")
    store.close()
    monkeypatch.undo()
    for handle in set(handles) - {-1}:
        os.close(handle)

    distinct = {(done, tuple(sorted(files.items()))) for done, files in cuts}
    assert len(distinct) > 60
    for done, files in distinct:
        (after := tmp_path / "after").mkdir()
        for name, data in files:
            (after / name).parent.mkdir(exist_ok=True)
            (after / name).write_bytes(base64.b64decode(data) if isinstance(data, str) else data)
        store = LocalStore(after, 1)
        assert state_of(store) in (state_after(range(done)), state_after(range(min(done + 1, len(SCRIPT)))))
        store.close()
        shutil.rmtree(after)


def test_a_disk_that_fills_at_any_step_fails_that_write_alone(tmp_path, hook_disk):
    calls, failing = itertools.count(), range(0)

    def hook(action, path):
        if threading.current_thread() is threading.main_thread() and next(calls) in failing:
            raise (
                apsw.FullError("database or disk is full")
                if not path or "sqlite" in path.name
                else OSError(errno.ENOSPC, "No space")
            )

    hook_disk(hook)
    store, refusals = LocalStore(tmp_path, 1, segment_bytes=30_000), 0
    for step in range(len(SCRIPT)):
        for room in range(0, 300, 3):
            calls, failing = itertools.count(), range(room, 10**9)
            try:
                act(store, step)
                break
            except StorageError as error:
                assert "free space" in str(error)
                refusals += 1
            finally:
                failing = range(0)
            store.optimize("c")
            assert state_of(store) == state_after(range(step))
        assert state_of(store) == state_after(range(step + 1))
    assert refusals > 40
    store.close()
