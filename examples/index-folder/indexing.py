"""Each member of a batch reads one document, and the flush posts them all in one request."""

import json
import os
import urllib.request
from pathlib import Path

import tockd


def read_document() -> None:
    path = Path(os.environ["TOCKD_FILE"])
    tockd.current().data("document", {"name": path.name, "text": path.read_text()})


def post_batch(url: str) -> None:
    flush = tockd.current()
    members = [member for member in flush.input["members"] if member["state"] == "succeeded"]
    body = json.dumps([{"id": member["id"], **member["data"]["document"]} for member in members]).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=30) as response:
        for rejection in json.load(response):
            flush.member(rejection["id"]).error("rejected", rejection["why"])
    flush.data("server", url)
