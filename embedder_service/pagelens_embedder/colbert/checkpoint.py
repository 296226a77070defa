"""A ColBERT checkpoint in Stanford's layout: a BERT encoder and the head `linear.weight`."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from pagelens_embedder import checkpoints
from pagelens_embedder.colbert import DEFAULT_MODEL
from pagelens_embedder.colbert.windows import Format, Splitter
from pagelens_proto.errors import SetupError
from pagelens_proto.vectors import Floats

HEAD = "linear.weight"
_NEEDED = ("config.json", "tokenizer.json", "model.safetensors")
_METADATA = "artifact.metadata"


@dataclass(frozen=True)
class Architecture:
    layers: int
    hidden: int
    heads: int
    inner: int
    positions: int
    vocabulary: int
    segments: int
    epsilon: float

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The encoder's tensors, by their names without the prefix `bert.`."""
        hidden, inner = self.hidden, self.inner
        modules: dict[str, tuple[int, ...]] = {"embeddings.LayerNorm": (hidden,)}
        for layer in range(self.layers):
            for name, shape in {
                "attention.self.query": (hidden, hidden),
                "attention.self.key": (hidden, hidden),
                "attention.self.value": (hidden, hidden),
                "attention.output.dense": (hidden, hidden),
                "attention.output.LayerNorm": (hidden,),
                "intermediate.dense": (inner, hidden),
                "output.dense": (hidden, inner),
                "output.LayerNorm": (hidden,),
            }.items():
                modules[f"encoder.layer.{layer}.{name}"] = shape
        return {
            "embeddings.word_embeddings.weight": (self.vocabulary, hidden),
            "embeddings.position_embeddings.weight": (self.positions, hidden),
            "embeddings.token_type_embeddings.weight": (self.segments, hidden),
            **{f"{name}.weight": shape for name, shape in modules.items()},
            **{f"{name}.bias": shape[:1] for name, shape in modules.items()},
        }


class Checkpoint:
    """Opening one reads no weights, which a start from a converted model never needs."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = checkpoints.fetch(name, [*_NEEDED, _METADATA])
        if missing := [file for file in _NEEDED if not (self.folder / file).is_file()]:
            raise self._refusal(f"has no {' or '.join(missing)}")
        with self._reading("config.json") as path:
            config = json.loads(path.read_bytes())
            kind = config["model_type"], config["hidden_act"], config.get("position_embedding_type", "absolute")
            if kind != ("bert", "gelu", "absolute"):
                raise ValueError(f"it describes {', '.join(kind)}, not a plain BERT")
            self.architecture = Architecture(
                layers=int(config["num_hidden_layers"]),
                hidden=int(config["hidden_size"]),
                heads=int(config["num_attention_heads"]),
                inner=int(config["intermediate_size"]),
                positions=int(config["max_position_embeddings"]),
                vocabulary=int(config["vocab_size"]),
                segments=int(config["type_vocab_size"]),
                epsilon=float(config["layer_norm_eps"]),
            )
        with self._reading(_METADATA) as path:
            metadata = json.loads(path.read_bytes()) if path.exists() else {}
            form = Format(
                query_marker=metadata.get("query_token_id") or Format.query_marker,
                passage_marker=metadata.get("doc_token_id") or Format.passage_marker,
                query_tokens=int(metadata.get("query_maxlen") or Format.query_tokens),
                attend_to_masks=bool(metadata.get("attend_to_mask_tokens", Format.attend_to_masks)),
                drop_punctuation=bool(metadata.get("mask_punctuation", Format.drop_punctuation)),
                query_window=min(Format.query_window, self.architecture.positions),
                passage_window=min(Format.passage_window, self.architecture.positions),
            )
        with self._reading("tokenizer.json") as path:
            self.splitter = Splitter(Tokenizer.from_file(str(path)), form)
        # The settings count by value, so that a config file saved again by another library changes nothing.
        content = checkpoints.digest([self.folder / "model.safetensors", self.folder / "tokenizer.json"])
        identity = json.dumps([content, vars(self.architecture), vars(form)], sort_keys=True)
        self.fingerprint = f"colbert-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"

    def weights(self) -> dict[str, Floats]:
        """The head and every tensor of `Architecture.shapes`, checked."""
        from safetensors.numpy import load_file

        with self._reading("model.safetensors") as path:
            found = {name.removeprefix("bert."): tensor for name, tensor in load_file(path).items()}
        shapes = self.architecture.shapes()
        shapes[HEAD] = (*np.shape(found.get(HEAD, 0))[:1], self.architecture.hidden)
        self._refuse("lacks", [name for name in shapes if name not in found])
        self._refuse("has a head with a bias:", [name for name in ["linear.bias"] if name in found])
        self._refuse("is at odds with config.json in", [name for name in shapes if found[name].shape != shapes[name]])
        self._refuse("has NaN or infinity in", [name for name in shapes if not np.isfinite(found[name]).all()])
        return {name: found[name].astype(np.float32, copy=False) for name in shapes}

    def _refuse(self, fault: str, tensors: list[str]) -> None:
        if tensors:
            more = f" and {len(tensors) - 4} more tensors" if len(tensors) > 4 else ""
            raise self._refusal(f"{fault} {', '.join(tensors[:4])}{more}")

    def _refusal(self, fault: str) -> SetupError:
        return SetupError(
            f"the model {self.name} {fault}; download it again, or name a ColBERT checkpoint such as {DEFAULT_MODEL}"
        )

    @contextmanager
    def _reading(self, file: str) -> Iterator[Path]:
        try:
            yield self.folder / file
        except Exception as error:  # The tokenizers library raises nothing narrower.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise self._refusal(f"has an unusable {file} ({cause})") from error
