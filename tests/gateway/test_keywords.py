"""Keyword and hybrid search in the default mode, with the real text model."""

import pytest

from pagelens import Client
from tests.support.processes import Servers

PAGES = [
    "贵州茅台 600519.SH 年度报告：营业收入增长，毛利率下降。",  # noqa: RUF001
    "五粮液 000858.SZ 年度报告：净利润增长，分红提高。",  # noqa: RUF001
    "東京の天気は晴れです。コンピューターを買いました。",
    "Le café de Zürich a fermé. Die Straße ist naß.",
    "Gross margin declined because aluminium cost more.",
    "Safety rules: 1. wear gloves 2. tie back hair",
    "3. keep the floor dry 4. report spills",
    "5. lock the cabinet",
]


@pytest.fixture(scope="module")
def lens():
    with Servers() as servers, Client(servers.gateway([servers.embedder().ready()]).ready().address) as client:
        client.upload("mixed", "\f".join(PAGES).encode())
        for number in range(20):
            sheet = f"Fact sheet of the Fund {chr(65 + number)}. Code LU-{4810 + number * 7}-X. It invests in bonds."
            client.upload(f"sheet-{number}", sheet.encode())
        yield client


@pytest.mark.parametrize(
    ("query", "page"),
    [
        ("茅台", 1),
        ("分红", 2),
        ("毛利率为什么下降", 1),
        ("６００５１９", 1),  # noqa: RUF001
        ("600519.SH", 1),
        ("000858.sz 的利润", 2),
        ("天気", 3),
        ("ｺﾝﾋﾟｭｰﾀｰ", 3),
        ("cafe zurich", 4),
        ("STRASSE", 4),
        ("why did profitability fall?", 5),
    ],
)
def test_the_default_mode_finds_it(lens, query, page):
    hit = lens.search(query)[0]
    assert (hit.document, hit.page) == ("mixed", page)


@pytest.mark.parametrize("form", ["LU-{}-X", "lu{}x", "which fund has the code LU-{}-X?"])
def test_a_code_finds_its_own_sheet_among_twenty_alike(lens, form):
    found = [lens.search(form.format(4810 + number * 7))[0].document for number in range(20)]
    assert found == [f"sheet-{number}" for number in range(20)]


def test_what_the_model_cannot_read_is_reported(lens):
    hits = lens.search("茅台")
    assert (hits.mode, "cannot read" in hits.note) == ("keyword", True)
    assert "cannot read" in lens.search("茅台", mode="maxsim").note
    assert (lens.search("margin").mode, lens.search("margin").note) == ("hybrid", "")
    assert {1, 2} <= set(lens.get("mixed").notes) <= {1, 2, 3}


@pytest.mark.parametrize(
    "query", ['margin" OR "x', "margin AND NOT (", "words: margin*", "NEAR(margin)", "^margin -\0"]
)
def test_a_query_is_never_syntax(lens, query):
    assert 5 in [hit.page for hit in lens.search(query, mode="keyword", documents="mixed")]
    assert lens.search("?!", mode="keyword") == []


def test_a_hit_brings_its_neighbours(lens):
    (hit,) = lens.search("keep the floor dry", k=1, neighbours=1)
    assert hit.neighbours == {6: PAGES[5], 7: PAGES[6], 8: PAGES[7]}
    assert list(lens.search("lock the cabinet", neighbours=2)[0].neighbours) == [6, 7, 8]


def test_the_token_score_compares_across_lengths(lens):
    question = "why did gross margin decline, and did aluminium cost more? "
    short, long, off_topic = (
        lens.search(query, mode="maxsim")[0] for query in (question, question * 6, "penguin migration in winter " * 60)
    )
    assert off_topic.maxsim > short.maxsim
    assert off_topic.token_score + 0.2 < min(short.token_score, long.token_score)
