# /// script
# requires-python = ">=3.11"
# dependencies = ["grpcio-tools==1.80.0"]
# ///
"""Write the Python stubs: `uv run proto/generate.py`, or with `--check` to fail if they are stale.

Stubs demand their generator's versions at import, so the pin above is the floor in pyproject.toml.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent
STUBS = ROOT / "pagelens_proto" / "v1"


def generate() -> dict[Path, str]:
    protos = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("pagelens/v1/*.proto"))
    with tempfile.TemporaryDirectory() as out:
        outputs = [f"--{kind}_out={out}" for kind in ("python", "pyi", "grpc_python")]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, *protos], cwd=ROOT, check=True)
        # protoc names modules after the proto package, but `pagelens` is the client's name in Python.
        return {
            STUBS / path.name: path.read_text()
            .replace("from pagelens.v1 import", "from pagelens_proto.v1 import")
            .replace(f"'pagelens.v1.{path.stem}'", f"'pagelens_proto.v1.{path.stem}'")
            for path in Path(out, "pagelens", "v1").iterdir()
            if path.name != "common_pb2_grpc.py"
        }


if __name__ == "__main__":
    for stub, text in generate().items():
        if "--check" not in sys.argv:
            stub.write_text(text)
        elif not stub.exists() or stub.read_text() != text:
            sys.exit(f"{stub} is stale: run `uv run proto/generate.py`")
