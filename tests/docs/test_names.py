"""Whatever a page names exists. This covers the commands that cannot run here, too."""

import json
import re
import subprocess
import tomllib
from functools import cache
from itertools import takewhile
from pathlib import Path

import pytest

from pagelens.evaluation import Names, read_questions
from pagelens.results import Document
from pagelens_gateway.keys import Keyring
from tests.docs import settings
from tests.docs.pages import PAGES, anchors, blocks, commands, each_page, links, spans
from tests.k8s.programs import output
from tests.support.processes import ROOT

PACKAGES = ("client", "embedder_service", "gateway", "proto")
FOLDERS = (*PACKAGES, ".ci", "benchmarks", "docs", "examples", "k8s", "tests")
OF_DOCKER_AND_GHZ = {"--build-arg", "--concurrency", "--duration", "--no-insecure", "--rps"}
BUILT = {"benchmarks/load/payloads/", "examples/go/search"}


def _flags(words):
    return {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)}


@cache
def _source(*folders):
    files = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".js"))
    return "\n".join(path.read_text() for path in files)


@each_page
def test_commands_and_their_options_exist(page):
    for words in commands(page):
        if Path(words[0]).name == "pagelens" and words[1:] and not re.fullmatch("[A-Z]+|--help|--version", words[1]):
            assert words[1] in settings.options() and _flags(words[2:]) <= settings.flags(words[1]), words
        name = words[words.index("-m") + 1] if {"python", "-m"} <= set(words) else ""
        if re.fullmatch(r"(benchmarks|tests)(\.[a-z_0-9]+)+", name):
            module = ROOT / name.replace(".", "/")
            text = (module / "__main__.py" if module.is_dir() else module.with_suffix(".py")).read_text()
            assert not [flag for flag in _flags(words[words.index(name) :]) if flag not in text], words


@each_page
def test_options_and_variables_in_the_text_exist(page):
    known = {flag for command in settings.options() for flag in settings.flags(command)}
    named = {flag for span in spans(page) if span.startswith("--") for flag in _flags(span.split()[:1])}
    # Some are the start of several, a benchmark's own, or in one of the page's commands for another program.
    foreign = {flag for words in commands(page) if not words[0].startswith("--") for flag in _flags(words)}
    unknown = {flag for flag in named - known - foreign if not any(one.startswith(f"{flag}-") for one in known)}
    assert not [flag for flag in unknown - OF_DOCKER_AND_GHZ if f'"{flag}"' not in _source("benchmarks")]
    variables = {settings.variable(one) for its in settings.options().values() for one in its}
    variables |= set(re.findall(r"PAGELENS_TEST_\w+", _source("tests")))
    assert set(re.findall(r"PAGELENS_\w+", (ROOT / page).read_text())) <= variables


@each_page
def test_paths_extras_and_links_exist(page):
    paths = {word for words in commands(page) for word in words if re.fullmatch(r"[\w.-]+/[\w./-]+", word)}
    ours = {path for path in paths if path.partition("/")[0] in FOLDERS} - BUILT
    assert not [path for path in ours if not (ROOT / path).exists()]
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"[\"`]\.\[(\w+)\]", (ROOT / page).read_text())) <= extras.keys()
    for link in (link for link in links(page) if "://" not in link):
        file, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / file).resolve() if file else ROOT / page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


@each_page
def test_every_block_parses(page):
    for _, script in blocks(page, "sh"):
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for _, code in blocks(page, "python"):
        compile(code, page, "exec")


def test_kubectl_has_the_commands_and_options_that_are_used():
    calls = [words for page in PAGES for words in commands(page) if words[0] == "kubectl" and words[1:]]
    script = (ROOT / "k8s" / "restore").read_text()
    calls += [["kubectl", *call.split()] for call in re.findall(r"cluster (\w.*?)(?: -- | \|\||\n)", script)]
    helped = cache(lambda *verbs: output("kubectl", *verbs, "--help"))
    for words in calls:
        words = words[3:] if words[1] == "-n" else words[1:]
        text = helped(*takewhile(str.isalpha, words))
        assert not [flag for flag in _flags(takewhile("--".__ne__, words)) if not re.search(f" {flag}[=,]", text)]


def test_the_sample_files_are_read(tmp_path):
    ((_, keys),), ((_, question),) = blocks("docs/access.md", "toml"), blocks("docs/commands.md", "json")
    (tmp_path / "keys.toml").write_text(keys)
    assert Keyring(path=tmp_path / "keys.toml").requires_readers("hr")
    (tmp_path / "questions.jsonl").write_text(question)
    names = Names([Document("/docs/owners-manual.pdf", 3, 1, "", 0, {}, [])])
    assert read_questions(tmp_path / "questions.jsonl", names)[0].text == json.loads(question)["text"]


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {"README.md"} <= set(links("README.md"))


def test_the_tables_of_settings_are_up_to_date():
    if settings.up_to_date(page := settings.PAGE.read_text()) != page:
        pytest.fail("run: uv run python -m tests.docs.settings")


def test_every_other_variable_that_is_read_is_listed():
    read = re.findall(r"""(?:environ\.get\(|environ\.setdefault\(|getenv\()"(\w+)["]""", _source(*PACKAGES))
    assert read and set(read) <= set(spans("docs/configuration.md"))
