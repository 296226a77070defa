"""A graph in ONNX Runtime. Only this module imports that library."""

import os
from pathlib import Path

import numpy as np

from pagelens_embedder.colbert.windows import Window
from pagelens_proto.vectors import Floats

GRAPH = "model.onnx"
# A query's float32 vectors, stored beside a graph, to which it is held on the CPU that runs it.
PROOF = "proof.npy"
PROOF_QUERY = "Which of the 12 factories raised its output the most in 2021, and why?"


class Session:
    """`run` may be called from several threads at once."""

    def __init__(self, folder: Path, threads: int) -> None:
        # Its official builds report to Microsoft from the moment of import, and no call turns all of that off.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # Errors are raised as well as logged.
        # The graph is written as it should run. The optimiser would only slow both the start and the norms.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Memory plans are made and kept for each input length, of which there are hundreds.
        options.enable_mem_pattern = False
        # Idle threads would otherwise spin on the cores that the gateway needs to score the query.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(folder / GRAPH, options, providers=["CPUExecutionProvider"])
        self.outputs = [output.name for output in self._session.get_outputs()]

    def run(self, window: Window) -> list[Floats]:
        """Each output, as (tokens, channels)."""
        inputs = {"ids": window.ids, "attended": np.array([window.attended], np.int64)}
        return [output[0] for output in self._session.run(self.outputs, inputs)]
