"""One worker process, from both sides: its limits, its pipe, and what its death means.

Requests and answers are pickled straight onto a socket, which reads a page's pixels into their final `bytes`.
"""

import contextlib
import os
import pickle
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pagelens_gateway.documents import reading
from pagelens_proto.errors import InvalidInput, PagelensError, StorageError

# The limit is on CPU time, since a busy gateway leaves its workers little. This much longer, waiting ends too.
_WAITING = 4
_IDLE_SECONDS = 1
_PIPE_BYTES = 4 * 2**20
_TOO_SLOW = "converting it or reading one page took over {:g} s; split it, or export it again as a simpler PDF"
_TOO_LARGE = "reading it takes more memory than a worker has ({:,} MiB at most); scale it down or split it"


class Worker:
    """The gateway's side, for one thread at a time. `stop` may be called from any."""

    def __init__(self, seconds: float, memory_bytes: int) -> None:
        self._seconds = seconds
        self._scratch = tempfile.mkdtemp(prefix="pagelens-reader-")
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_WAITING * seconds)
        self._answers = self._socket.makefile("rb")
        self._stopping = threading.Lock()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(seconds), str(memory_bytes)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TMPDIR": self._scratch},
                process_group=0,  # not a session: Linux would schedule that apart, whatever its niceness
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., object], *arguments: object) -> Any:
        try:
            self._socket.sendall(pickle.dumps((function, arguments)))
            answer = pickle.load(self._answers)
        except TimeoutError:
            self.stop()
            raise InvalidInput(_TOO_SLOW.format(_WAITING * self._seconds), "TOO_LARGE") from None
        except (EOFError, OSError, pickle.UnpicklingError):
            self.stop()
            if self._process.returncode == -signal.SIGPROF:
                raise InvalidInput(_TOO_SLOW.format(self._seconds), "TOO_LARGE") from None
            message = "the file crashed its decoder, or ran it out of memory; export it again"
            raise InvalidInput(message, "UNREADABLE") from None
        if isinstance(answer, PagelensError):
            raise answer
        return answer

    def stop(self) -> None:
        with self._stopping:
            if self._process.stdin is None or self._process.stdin.closed:
                return
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with any LibreOffice that it started
            self._process.wait()
            self._process.stdin.close()
            self._answers.close()
            self._socket.close()
            shutil.rmtree(self._scratch, ignore_errors=True)


def _serve(pipe: socket.socket, seconds: float, memory_bytes: int) -> None:
    threading.Thread(target=_follow_the_gateway).start()
    memory_bytes = _give_way(memory_bytes)
    with contextlib.suppress(OSError):
        pipe.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _PIPE_BYTES)
    with contextlib.suppress(EOFError, ConnectionError), pipe.makefile("rwb") as stream:
        while True:
            if not select.select([pipe], [], [], _IDLE_SECONDS)[0]:
                reading.close_files()  # they may since have been deleted
            function, arguments = pickle.load(stream)
            signal.setitimer(signal.ITIMER_PROF, seconds)  # unhandled, so that it ends a decoder in mid-call
            pickle.dump(_answer(function, arguments, memory_bytes), stream)
            stream.flush()


def _answer(function: Callable[..., object], arguments: tuple[object, ...], memory_bytes: int) -> object:
    try:
        return function(*arguments)
    except PagelensError as error:
        return error
    except MemoryError:
        return InvalidInput(_TOO_LARGE.format(memory_bytes >> 20), "TOO_LARGE")
    except OSError as error:
        return StorageError(f"the gateway cannot use its copy of the file ({error.strerror}); check its disk")


def _give_way(memory_bytes: int) -> int:
    """Searches get the cores first, and when memory runs out it is a worker that goes. Returns the limit in force."""
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the document
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        memory_bytes = memory_bytes if soft == resource.RLIM_INFINITY else min(soft, memory_bytes)
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, hard))
    return memory_bytes


def _follow_the_gateway() -> None:
    """Standard input ends when the gateway does, however it goes, and whatever this process is busy with."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def _main() -> None:
    with socket.socket(fileno=int(sys.argv[1])) as pipe:  # closed on any error, which the gateway takes as a crash
        try:
            _serve(pipe, float(sys.argv[2]), int(sys.argv[3]))
        except Exception:
            traceback.print_exc()  # now, since the gateway then kills this process
            raise


if __name__ == "__main__":
    _main()
