import json

import ir_measures
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagelens import Document, Hit, InvalidInput
from pagelens.evaluation import Names, Question, measure, read_questions

NAMES = Names(Document(name, 5, 1, "", 0, {}, []) for name in ("pc:/a/report.pdf", "pc:/b/report.pdf", "/my-notes.txt"))
LINE = {"text": "why?", "within": "a/report.pdf", "relevant": [{"document": "a/report.pdf", "page": 5}]}


@given(st.permutations(range(1, 16)), st.sets(st.integers(1, 15), min_size=1))
def test_measures_agree_with_ir_measures(ranking, relevant):
    question = Question("", None, frozenset(("doc", page) for page in relevant))
    ours = measure(question, [Hit("doc", page, 0, "", {}) for page in ranking[:10]])
    measures = {"ndcg@5": ir_measures.nDCG @ 5, "ndcg@10": ir_measures.nDCG @ 10, "recall@5": ir_measures.R @ 5}
    theirs = ir_measures.calc_aggregate(
        measures.values(),
        {"q": {str(page): 1 for page in relevant}},
        {"q": {str(page): -float(rank) for rank, page in enumerate(ranking)}},
    )
    assert {name: ours[name] for name in measures} == pytest.approx({k: theirs[v] for k, v in measures.items()})


def test_a_whole_document_counts_once():
    hits = [Hit("doc", page, 0, "", {}) for page in (3, 1, 2)]
    assert measure(Question("", None, frozenset({("doc", None)})), hits)["ndcg@5"] == 1


def test_a_name_is_found_however_its_accents_are_encoded():
    for stored, typed in (("/caf\u00e9.pdf", "cafe\u0301.pdf"), ("/cafe\u0301.pdf", "caf\u00e9.pdf")):
        assert Names([Document(stored, 1, 1, "", 0, {}, [])]).find(typed).document == stored


@pytest.mark.parametrize("page", ["5", "5.0", '"5"'])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, page):
    (path := tmp_path / "q.jsonl").write_bytes(f"\ufeff{json.dumps(LINE).replace('5', page)}\r\n\r\n".encode())
    assert read_questions(path, NAMES) == [Question("why?", "pc:/a/report.pdf", frozenset({("pc:/a/report.pdf", 5)}))]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"within": "report.pdf"}, "ambiguous"),
        ({"within": "notes.txt"}, "no document's id ends in 'notes.txt'"),
        ({"Within": "a/report.pdf"}, 'write "within"'),
        ({"whithin": "a/report.pdf"}, 'write "within"'),
        ({"relevant": []}, "at least one"),
        ({"relevant": [{"document": "a/report.pdf", "page": 0}]}, "count from 1"),
        ({"relevant": [{"document": "a/report.pdf", "pages": [1]}]}, "not a relevant page"),
    ],
)
def test_a_bad_line_is_named(tmp_path, change, message):
    (path := tmp_path / "q.jsonl").write_text(f"{json.dumps(LINE)}\n{json.dumps(LINE | change)}")
    with pytest.raises(InvalidInput, match=f"line 2: .*{message}"):
        read_questions(path, NAMES)
