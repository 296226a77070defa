"""Steers schemathesis to things that exist. With random names it would see little but 400 and 404."""

import json

import schemathesis

KNOWN = {"collection": "default", "document": "a.pdf", "page": 2, "text": "gross margin", "question": "why?"}


@schemathesis.deserializer("application/x-ndjson")
def last_line(context, response):
    return json.loads(response.content.splitlines()[-1])


@schemathesis.hook
def before_call(context, case, kwargs):
    places = [place for place in (case.body, case.query, case.path_parameters) if isinstance(place, dict)]
    for place in places:
        if isinstance(place.get("model"), str):
            place["model"] = "visual"  # one that no pod serves is waited for, and is then rightly a 503
    if len(repr([places, case.headers])) % 4 == 0:  # a quarter stay as they were made
        return
    if case.headers:
        case.headers.pop("X-Groups", None)
    if not case.path.startswith(("/v1/delete", "/v1/upload")):
        for place in places:
            place |= {name: value for name, value in KNOWN.items() if type(place.get(name)) is type(value)}
            if "document" in place and case.path not in ("/v1/get-document", "/v1/search"):
                place.setdefault("page", 2)
