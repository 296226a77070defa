import re

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import gpu, gpu_grpc, gpu_model
from pagelens_embedder.visual.checkpoint import Checkpoint
from pagelens_embedder.visual.weights import Weights
from tests.embedder.visual.reference import picture


def test_the_gpu_command_runs_at_a_tiny_size_on_the_cpu(capsys, monkeypatch):
    time_server, timings = gpu_grpc.time_server, []

    def one_server_for_both_rows(name, device, path, *rest):  # each would import torch
        timings[:] = timings or [time_server(name, device, "tuned", *rest)]
        return timings[0]

    monkeypatch.setattr(gpu_grpc, "time_server", one_server_for_both_rows)
    assert gpu.main(["--device", "cpu", "--size", "tiny", "--pages", "2", "--seconds", "0"]) == 0
    report = capsys.readouterr().out
    rows = re.findall(
        r"^(.+): [\d.]+ pages/s, a query in .* ms, mean cosine to colpali-engine 1.0000 \((\w+)", report, re.M
    )
    assert rows == [
        ("colpali-engine, at the model", "sdpa"),
        ("tuned, at the model", "packed"),
        ("stock path, through gRPC", "packed"),
        ("tuned, through gRPC", "packed"),
    ]
    assert report.count("target on a GPU") == 3


def test_a_page_is_credited_with_the_work_that_torch_counts(adapter, library):
    checkpoint = Checkpoint(str(adapter))
    module = Weights(checkpoint).load(torch.device("cpu"), torch.float32, "eager")
    features = library.features(picture(448, 448), False)
    with FlopCounterMode(display=False) as counter:
        module(**features)
    tokens, text = features["input_ids"].shape[1], checkpoint.config.text_config
    # torch also counts the masked half of causal attention, and the head.
    counted = counter.get_total_flops() - 2 * tokens * text.hidden_size * (text.num_hidden_layers * tokens + 128)
    assert gpu_model.page_flops(checkpoint.config, 256, tokens) == pytest.approx(counted, rel=1e-3)
