"""A scripted OpenAI-compatible server on loopback, which keeps what it is sent."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def event(text=None, finish=None):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}, 'finish_reason': finish}]})}\n\n"


def saying(*pieces, finish="stop"):
    return [
        ": a comment\n\n",
        *map(event, pieces),
        event(finish=finish),
        'data: {"choices": []}\n\n',
        "data: [DONE]\n\n",
    ]


class LanguageModel(ThreadingHTTPServer):
    """A part of `script` is text to send, an Event to wait for, or "until hung up"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.will(saying("It says so ", "[1]", "."))

    def will(self, script, status=200, refused=None, **headers):
        """`refused` is a parameter that a request must not have."""
        self.refused = refused
        self.script, self.status, self.headers = script, status, {"Content-Type": "text/event-stream"} | headers
        self.requests, self.hung_up = [], threading.Event()

    @property
    def prompt(self):
        return json.dumps(self.requests[-1]["messages"])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, {"Content-Type": "application/json"}, ['{"data": [{"id": "scripted"}]}'])

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(body | {"path": self.path, "key": self.headers["Authorization"]})
        if server.refused in body:
            self._send(400, {}, [f"'{server.refused}' is not supported; use 'max_completion_tokens'"])
        else:
            self._send(server.status, server.headers, server.script)

    def _send(self, status, headers, script):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(ConnectionError):
            for part in script:
                if part == "until hung up":
                    self.connection.settimeout(30)
                    if not self.rfile.read(1):
                        self.server.hung_up.set()
                elif isinstance(part, str):
                    self.wfile.write(part.encode())
                else:
                    part.wait(30)

    def log_message(self, *_):
        pass


@contextmanager
def language_model():
    with LanguageModel() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
