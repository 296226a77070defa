from datetime import UTC, date, datetime

import pytest

import pagelens
from pagelens import Client
from tests.support.processes import Servers
from tests.support.samples import unit_vectors

DOCUMENTS = {
    "a": {"year": 2023, "team": "legal", "on": "2024-03-01", "zip": "01234", "final": True, "id": 2**62 + 1},
    "b": {"year": "2024", "team": "r&d", "on": "2024-03-01T23:30:00", "zip": "1234", "final": "false", "id": 2**62},
    "c": {"year": 2024.5, "team": 'x" or team = "legal', "on": "2024-03-01T23:30:00-02:00", "long key": "and"},
    "d": {"notes": "índice", "order": -1e-7},
}
PAGE = unit_vectors(0, 1)


@pytest.fixture(scope="module")
def lens(store_flags):
    with Servers() as servers, Client(servers.gateway([], *store_flags()).ready().address) as client:
        for name, metadata in DOCUMENTS.items():
            client.put_vectors(name, [PAGE], metadata=metadata)
        yield client


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("year = 2024", "b"),
        ("year>=2024", "bc"),
        ("year > 2023 AND year <= 2024", "b"),
        ("year != 2024", "acd"),
        ("not year < 2024", "bcd"),
        ("team in (legal, 'r&d')", "ab"),
        ("team not in [legal]", "bcd"),
        ("team in ()", ""),
        ("team = legal or year = 2024 and final = true", "a"),
        ("(team = legal or year == 2024) and final = False", "b"),
        ("zip = 01234", "a"),
        ("zip = 1234", "b"),
        ("id = 4611686018427387905", "a"),
        ("on = 2024-03-01", "ab"),
        ("on <= 2024-03-01", "ab"),
        ("on > 2024-03-01", "c"),
        ("on >= 2024-03-01T12:00Z", "bc"),
        ('on = "2024-03-01"', "a"),
        ('"long key" = "and"', "c"),
        ("notes = índice and order < 0", "d"),
        ({"team": 'x" or team = "legal'}, "c"),
        ({"year": {">=": 2024, "<": 2024.25}, "team": ["r&d", "legal"]}, "b"),
        ({"final": True, "on": date(2024, 3, 1)}, "a"),
        ({"on": {">": datetime(2024, 3, 2, 1, tzinfo=UTC)}}, "c"),
        ({"order": -1e-7, "team": {"!=": ["legal"]}}, "d"),
        ({"team": []}, ""),
        ({}, "abcd"),
    ],
)
def test_a_filter_selects_the_same_in_search_and_list(lens, where, expected):
    assert "".join(one.document for one in lens.documents(where=where)) == expected
    assert "".join(hit.document for hit in lens.search(vectors=PAGE, where=where)) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("year >", "at its end"),
        (" ", "at its end"),
        ("team = research and development", "at its end"),
        ("team = “legal”", "at '“legal”'"),
        ("year = 1 && team = a", "at '&& team"),
        ("on > 01/02/2024", "YYYY-MM-DD"),
        ("on = 01/02/2024", "ambiguous"),
        ("year > 1,000", "cannot read"),
        ('path = "C:\\docs"', "backslash"),
        ("not " * 40 + "a = 1", "limit of 32"),
        ("not (" * 20_000 + "a = 1" + ")" * 20_000, "limit of 32"),
        (" or ".join(["a = 1"] * 257), "limit of 256"),
        ({"year": {"after": 1}}, "must have some of"),
        ({"year": None}, "cannot compare"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_filter_is_named(lens, where, message):
    with pytest.raises(pagelens.InvalidInput, match=message):
        lens.documents(where=where)


def test_the_largest_filters_work(lens):
    assert len(lens.documents(where=" or ".join(f"year = {year}" for year in range(1800, 2056)))) == 2
    assert len(lens.documents(where={"year": list(range(20_000))})) == 2
    assert len(lens.documents(where={"on": [date.fromordinal(738_900 + day) for day in range(256)]})) == 3
