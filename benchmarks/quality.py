"""nDCG through the product: `pagelens index`, then `pagelens eval`, with the default CPU model.

python -m benchmarks.quality DATA [scifact] [reports]

DATA is as for text_model. The data folders are kept in the cache, so only the first run embeds anything.
"""

import argparse
import json
import time
from pathlib import Path

from benchmarks import text_data
from benchmarks.measuring import machine, row
from tests.support.processes import pagelens_json


def scifact(data: Path, work: Path) -> tuple[Path, dict[str, list[str]]]:
    """One text file for each abstract."""
    labelled = text_data.scifact(data)
    (folder := work / "abstracts").mkdir(exist_ok=True)
    for name, text in labelled.pages.items():
        (folder / f"{name}.txt").write_text(text)
    questions = [
        json.dumps({"text": one.text, "relevant": [{"document": f"{name}.txt"} for name in one.relevant]})
        for one in labelled.questions
    ]
    return folder, {"all": questions}


def reports(data: Path, work: Path) -> tuple[Path, dict[str, list[str]]]:
    """Settings were chosen on the documents at even places in sorted order."""
    names = sorted(path.name for path in (data / "reports" / "docs").iterdir())
    questions = (data / "reports" / "queries.jsonl").read_text().splitlines()
    halves = [[line for line in questions if json.loads(line)["within"] in names[half::2]] for half in (0, 1)]
    return data / "reports" / "docs", {"tuning half": halves[0], "held-out half": halves[1], "all": questions}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=["reports", "scifact"])
    arguments = parser.parse_args()
    print(machine())
    for name in arguments.sets:
        (work := text_data.CACHE / f"product-{name}").mkdir(parents=True, exist_ok=True)
        folder, parts = {"scifact": scifact, "reports": reports}[name](arguments.data, work)
        for _ in range(2):  # the second finds nothing changed
            began = time.perf_counter()
            documents = pagelens_json("index", folder, "--data", work / "data")["documents"]
            pages, reused = (sum(one[field] for one in documents) for field in ("pages", "pages_reused"))
            print(f"{name}: {pages:,} pages, {pages - reused:,} embedded, in {time.perf_counter() - began:.1f} s")
        row("questions", "mode", "count", "nDCG@5", "nDCG@10", "recall against exact")
        for part, questions in parts.items():
            (work / "questions.jsonl").write_text("\n".join(questions))
            for mode in ("hybrid", "maxsim", "keyword"):
                scores = pagelens_json("eval", work / "questions.jsonl", "--mode", mode, "--data", work / "data")
                figures = (f"{scores[field]:.3f}" for field in ("ndcg@5", "ndcg@10", "recall_vs_exact"))
                row(part, mode, scores["queries"], *figures)
