# /// script
# requires-python = ">=3.11"
# dependencies = ["grpcio-tools==1.80.0"]
# ///
"""Write the stubs and comments.json: `uv run proto/generate.py`, or with `--check` to fail if they are stale.

Stubs demand their generator's versions at import, so the pin above is the floor in pyproject.toml.
"""

import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

ROOT = Path(__file__).parent
STUBS = ROOT / "pagelens_proto" / "v1"


def comments(descriptors: bytes) -> str:
    """Each definition's comment, by its full name. Stubs drop them, and the OpenAPI document needs them."""
    found = {}
    for file in FileDescriptorSet.FromString(descriptors).file:
        for place in (place for place in file.source_code_info.location if place.leading_comments):
            node, names = file, [file.package]
            for number, index in zip(place.path[::2], place.path[1::2], strict=False):
                node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[index]
                names.append(node.name)
            found[".".join(names)] = textwrap.dedent(place.leading_comments).strip()
    return json.dumps(found, indent=0) + "\n"


def generate() -> dict[Path, str]:
    protos = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("pagelens/v1/*.proto"))
    with tempfile.TemporaryDirectory() as out:
        outputs = [f"--{kind}_out={out}" for kind in ("python", "pyi", "grpc_python")]
        outputs += [f"--descriptor_set_out={out}/descriptors", "--include_source_info"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, *protos], cwd=ROOT, check=True)
        # protoc names modules after the proto package, but `pagelens` is the client's name in Python.
        return {
            STUBS / path.name: path.read_text()
            .replace("from pagelens.v1 import", "from pagelens_proto.v1 import")
            .replace(f"'pagelens.v1.{path.stem}'", f"'pagelens_proto.v1.{path.stem}'")
            for path in Path(out, "pagelens", "v1").iterdir()
            if path.name != "common_pb2_grpc.py"
        } | {STUBS / "comments.json": comments(Path(out, "descriptors").read_bytes())}


if __name__ == "__main__":
    for stub, text in generate().items():
        if "--check" not in sys.argv:
            stub.write_text(text)
        elif not stub.exists() or stub.read_text() != text:
            sys.exit(f"{stub} is stale: run `uv run proto/generate.py`")
