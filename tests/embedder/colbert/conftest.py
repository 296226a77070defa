import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from pagelens_embedder import colbert
from pagelens_embedder.colbert.checkpoint import DEFAULT_MODEL, HEAD, Architecture, Checkpoint


@pytest.fixture(scope="session")
def checkpoint() -> Checkpoint:
    return Checkpoint(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def tuned():
    return colbert.load(DEFAULT_MODEL, "cpu", 2)


@pytest.fixture
def tiny(checkpoint, tmp_path, monkeypatch) -> Callable[..., str]:
    """Writes a small random checkpoint, after `change` has had its tensors. Its conversions go to a fresh cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def write(change=lambda tensors: None, name: str = "tiny") -> str:
        folder: Path = tmp_path / name
        folder.mkdir(exist_ok=True)
        shutil.copy(checkpoint.folder / "tokenizer.json", folder)
        shutil.copy(checkpoint.folder / "tokenizer_config.json", folder)
        config = json.loads((checkpoint.folder / "config.json").read_text())
        config |= {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 64}
        (folder / "config.json").write_text(json.dumps(config))
        random = np.random.default_rng(0)
        shapes = Architecture(2, 32, 4, 64, 512, config["vocab_size"], 2, 1e-12).shapes()
        tensors = {
            f"bert.{key}": random.normal(key.endswith("LayerNorm.weight"), 0.2, shape).astype(np.float32)
            for key, shape in shapes.items()
        }
        tensors[HEAD] = random.normal(0, 0.2, (16, 32)).astype(np.float32)
        change(tensors)
        save_file(tensors, folder / "model.safetensors")
        return str(folder)

    return write
