"""Short ways to speak NQL in a test."""

from xml.etree import ElementTree

from harness import eventually

from tockd.dialects.sushee.query import answer


def info(**fields):
    return f"<INFO>{''.join(f'<{name.upper()}>{value}</{name.upper()}>' for name, value in fields.items())}</INFO>"


class Nql:
    def __init__(self, call):
        self.call = call

    def reply(self, query):
        return ElementTree.fromstring(answer(self.call, query).text())

    def __call__(self, command):
        (one,) = self.reply(command)
        assert one.get("msgType", "0") == "0", one.text
        return one

    def refused(self, command):
        (one,) = self.reply(command)
        assert one.get("msgType") in ("1", "3"), command
        return one

    def create(self, kind="BATCH", **fields):
        return int(self(f"<CREATE><{kind}>{info(**fields)}</{kind}></CREATE>").get("elementID"))

    def update(self, one, kind="BATCH", **fields):
        self(f'<UPDATE><{kind} ID="{one}">{info(**fields)}</{kind}></UPDATE>')

    def get(self, one, kind="BATCH"):
        return self(f'<GET><{kind} ID="{one}"/></GET>').find(f"{kind}/INFO")

    def fields(self, one, *names, kind="BATCH"):
        return list(map(self.get(one, kind).findtext, names))

    def ids(self, attributes="", criteria="", modifiers="", kind="BATCH"):
        found = self(f"<SEARCH><{kind} {attributes}>{criteria}</{kind}>{modifiers}</SEARCH>")
        return [int(one.get("ID")) for one in found]

    def ended(self, run_id):
        eventually(lambda: self.call("run.wait", {"ids": [run_id], "seconds": 5})["done"])
        return self.call("run.show", {"id": run_id})
