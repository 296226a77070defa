"""Run a Dockerfile's steps in a fresh Debian root, where there is no container engine. No image comes of it.

    sudo python k8s/images/rehearse.py k8s/images/gateway.Dockerfile --then "pagelens gateway --help"

Needs root and debootstrap. It knows only the instructions that these Dockerfiles use.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

REPOSITORY = Path(__file__).resolve().parents[2]
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_TRUSTED = "/etc/rehearsal-ca.pem"

Step = tuple[str, str]


@dataclass
class Stage:
    root: Path
    environment: dict[str, str] = field(default_factory=lambda: {"PATH": _PATH})
    folder: str = "/"
    user: str = "0:0"

    @property
    def complete(self) -> Path:
        return self.root.with_suffix(".complete")

    def inside(self, path: str) -> Path:
        return self.root / Path(self.folder, path).relative_to("/")

    def run(self, command: str, variables: dict[str, str]) -> None:
        settings = [f"{name}={value}" for name, value in (variables | self.environment).items()]
        private = ["unshare", "--pid", "--fork", "--kill-child", f"--mount-proc={self.root}/proc"]
        enter = ["chroot", f"--userspec={self.user}", str(self.root), "env", "-i", "-C", self.folder, *settings]
        subprocess.run([*private, *enter, "sh", "-c", command], check=True, stdin=subprocess.DEVNULL)


def steps(dockerfile: Path) -> Iterator[Step]:
    text = "\n".join(line for line in dockerfile.read_text().splitlines() if not line.lstrip().startswith("#"))
    for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
        instruction, _, rest = line.partition(" ")
        yield instruction, rest.strip()


def _pairs(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in shlex.split(text))}


def _copy(source: Path, target: Path) -> None:
    """As COPY does: a folder's contents, or a file, into the folder `target`."""
    target.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", f"{source}/." if source.is_dir() else source, target], check=True)


class Rehearsal:
    def __init__(self, dockerfile: Path, work: Path, given: dict[str, str], skip: list[str]) -> None:
        self._work, self._skip = work, skip
        self.given = dict(given)
        if os.environ.get("SSL_CERT_FILE"):  # A network that needs its own CA needs it in there too.
            self.given |= {"SSL_CERT_FILE": _TRUSTED, "PIP_CERT": _TRUSTED}
        self._arguments: dict[str, str] = {}
        self._plans: dict[str, tuple[str, list[Step]]] = {}
        self._built: dict[str, Stage] = {}
        plan: list[Step] | None = None
        for instruction, rest in steps(dockerfile):
            if instruction == "FROM":
                base, _, name = Template(rest).substitute(self._arguments).partition(" AS ")
                self._plans[name] = base, (plan := [])
            elif plan is None:
                self._arguments |= {name: given.get(name, value) for name, value in _pairs(rest).items()}
            else:
                plan.append((instruction, rest))

    def stage(self, name: str = "") -> Stage:
        """The stage of that name, built once. The last has none."""
        if name not in self._built:
            self._built[name] = self._build(name) if name in self._plans else self._bootstrap(name)
        return self._built[name]

    def _bootstrap(self, image: str) -> Stage:
        suite = image.removeprefix("debian:").removesuffix("-slim")
        root = self._work / suite
        if not (stage := Stage(root)).complete.exists():
            shutil.rmtree(root, ignore_errors=True)
            subprocess.run(["debootstrap", "--variant=minbase", suite, root], check=True)
            shutil.copy("/etc/hosts", root / "etc")
            if trusted := os.environ.get("SSL_CERT_FILE"):
                shutil.copy(trusted, stage.inside(_TRUSTED))
            stage.complete.touch()
        return stage

    def _build(self, name: str) -> Stage:
        base, plan = self._plans[name]
        parent = self.stage(base)
        skipped = [rest for _, rest in plan if any(text in rest for text in self._skip)]
        key = zlib.crc32(repr((parent.root.name, plan, skipped)).encode())
        stage = replace(parent, root=self._work / f"{name or 'last'}-{key:08x}", environment=dict(parent.environment))
        if not (kept := stage.complete.exists()):
            shutil.rmtree(stage.root, ignore_errors=True)
            _copy(parent.root, stage.root)
        arguments: dict[str, str] = {}
        for instruction, rest in plan:
            if kept and instruction in ("RUN", "COPY"):
                continue
            if rest in skipped:
                print(f"== [{name}] SKIPPED {instruction} {rest}", flush=True)
                continue
            print(f"== [{name}] {instruction} {rest}", flush=True)
            match instruction:
                case "ARG":
                    arguments |= {key: value or self._arguments[key] for key, value in _pairs(rest).items()}
                case "ENV":
                    stage.environment |= _pairs(Template(rest).substitute(stage.environment))
                case "WORKDIR":
                    stage.folder = rest
                    stage.inside(".").mkdir(parents=True, exist_ok=True)
                case "USER":
                    stage.user = rest
                case "RUN":
                    stage.run(rest, arguments | self.given)
                case "COPY":
                    self._copy_into(stage, rest.split())
                case "EXPOSE" | "ENTRYPOINT" | "CMD":
                    pass
                case _:
                    raise SystemExit(f"{instruction} is not known here")
        stage.complete.touch()
        return stage

    def _copy_into(self, stage: Stage, words: list[str]) -> None:
        *sources, target = words
        if not sources[0].startswith("--from="):
            paths = [self._context() / source for source in sources]
        elif (origin := sources[0].removeprefix("--from=")) in self._plans:
            paths = [self.stage(origin).inside(source) for source in sources[1:]]
        else:
            raise SystemExit(f"{origin} is an image, which cannot be pulled here; leave the step out with --skip")
        for path in paths:
            _copy(path, stage.inside(target))

    def _context(self) -> Path:
        """What .dockerignore lets through."""
        context = self._work / "context"
        if not context.exists():
            for line in (REPOSITORY / ".dockerignore").read_text().splitlines():
                if line.startswith("!"):
                    source = REPOSITORY / line[1:]
                    _copy(source, context / source.name if source.is_dir() else context)
        return context


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dockerfile", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="an ARG, or a variable")
    parser.add_argument("--skip", action="append", default=[], metavar="TEXT", help="leave out steps that hold this")
    parser.add_argument("--target", default="", metavar="STAGE", help="stop after this stage")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep stages and the source here, for the next run")
    parser.add_argument("--then", required=True, metavar="COMMAND", help="run in the result, as its user")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="pagelens-rehearsal-") as temporary:
        (work := Path(options.keep or temporary).resolve()).mkdir(parents=True, exist_ok=True)
        rehearsal = Rehearsal(options.dockerfile, work, _pairs(shlex.join(options.set)), options.skip)
        rehearsal.stage(options.target).run(options.then, rehearsal.given)
    print("== passed")


if __name__ == "__main__":
    main()
