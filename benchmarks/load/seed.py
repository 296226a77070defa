"""Fill a collection for the load tests, and write the requests that the ghz configs and the k6 script send.

    python -m benchmarks.load.seed --gateway HOST:PORT --pages 1000

The key is read from PAGELENS_API_KEY.
"""

import argparse
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from benchmarks.load import corpus
from pagelens import Client, PagelensError
from pagelens_proto.channel import Credentials
from pagelens_proto.v1.common_pb2 import Input
from pagelens_proto.v1.gateway_pb2 import EmbedRequest, SearchRequest

PAYLOADS = Path(__file__).with_name("payloads")
# Four pages' vectors are 1.5 MB, well inside the 4 MiB that ghz accepts in a reply.
INPUTS_A_CALL = 4
_QUESTIONS, _EMBED_CALLS, _PAGES_A_FILE, _FILES_AT_ONCE = 500, 8, 50, 8


def fill(lens: Client, pages: int) -> None:
    def upload(first: int) -> None:
        lens.upload(f"report-{first:07}.pdf", corpus.pdf(range(pages)[first : first + _PAGES_A_FILE]))

    threads = ThreadPoolExecutor(_FILES_AT_ONCE)
    try:
        list(threads.map(upload, range(0, pages, _PAGES_A_FILE)))
    finally:
        threads.shutdown(cancel_futures=True)
    lens.optimize()


def requests(collection: str, questions: list[str]) -> dict[str, list[Message]]:
    """By the name of the config that sends them, each in its turn."""
    calls = [range(call * INPUTS_A_CALL, (call + 1) * INPUTS_A_CALL) for call in range(_EMBED_CALLS)]
    inputs = {
        "embed-queries": [[Input(text=question, query=True)] for question in questions],
        "embed-passages": [[Input(text=corpus.passage(page)) for page in call] for call in calls],
        "embed-pages": [[Input(image=corpus.png(page)) for page in call] for call in calls],
    }
    return {
        "search": [SearchRequest(collection=collection, text=question, k=10) for question in questions],
        **{name: [EmbedRequest(collection=collection, inputs=one) for one in some] for name, some in inputs.items()},
    }


def write(folder: Path, messages: dict[str, list[Message]], key: str | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, some in messages.items():
        (folder / f"{name}.json").write_text(json.dumps([MessageToDict(message) for message in some]))
    # In a file, so that the key is in no config and on no command line.
    (metadata := folder / "metadata.json").touch(mode=0o600)
    metadata.write_text(json.dumps(dict(Credentials(key).metadata())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gateway", default="127.0.0.1:50051", metavar="HOST:PORT")
    parser.add_argument("--collection", default="load")
    parser.add_argument("--model", default="", help="for a new collection on a fleet with several")
    parser.add_argument("--pages", type=int, default=1000, help="0 leaves the collection as it is")
    parser.add_argument("--questions", type=Path, metavar="FILE", help="your own, one on each line")
    parser.add_argument("--tls-ca", type=Path, metavar="FILE")
    parser.add_argument("--payloads", type=Path, default=PAYLOADS, metavar="DIR")
    options = parser.parse_args()
    questions = corpus.questions(_QUESTIONS)
    if options.questions:
        questions = [line.strip() for line in options.questions.read_text().splitlines() if line.strip()]
    if not questions or options.pages < 0:
        parser.error("--questions must hold a question, and --pages must not be negative")
    try:
        with Client(options.gateway, collection=options.collection, model=options.model, tls_ca=options.tls_ca) as lens:
            if options.pages:
                fill(lens, options.pages)
            pages = sum(document.pages for document in lens.documents())
    except PagelensError as error:
        sys.exit(f"seed: {error}")
    write(options.payloads, requests(options.collection, questions), os.environ.get("PAGELENS_API_KEY"))
    print(f"{options.collection} holds {pages:,} pages, and the requests are in {options.payloads}")


if __name__ == "__main__":
    main()
