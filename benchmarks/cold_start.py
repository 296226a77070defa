"""`pagelens search` with nothing running, against a script that only loads the model and embeds the query.

python -m benchmarks.cold_start
"""

import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.measuring import keep_bytecode, machine, row
from benchmarks.text_model import COLD_SCRIPTS, QUERY
from tests.support.processes import PAGELENS, ROOT, environment, pagelens_json

if __name__ == "__main__":
    print(machine())
    keep_bytecode()
    with tempfile.TemporaryDirectory() as data:
        pagelens_json("index", ROOT / "examples" / "docs", "--data", data)
        commands = {
            "sentence-transformers": [sys.executable, "-c", COLD_SCRIPTS["sentence-transformers"]],
            "pagelens search": [*PAGELENS, "search", QUERY, "--data", data],
            "pagelens search --mode keyword": [*PAGELENS, "search", QUERY, "--mode", "keyword", "--data", data],
            "pagelens list": [*PAGELENS, "list", "--data", data],
            "pagelens --help": [*PAGELENS, "--help"],
        }
        for name, command in commands.items():
            seconds = []
            for _ in range(4):
                began = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True, env=environment(HF_HUB_OFFLINE="1"))
                seconds.append(time.perf_counter() - began)
            row(name, median(seconds[1:]), "s")
