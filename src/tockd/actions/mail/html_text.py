"""The plain-text part of a mail that was given only HTML."""

import re
from html.parser import HTMLParser


class TextOfHtml(HTMLParser):
    """The words of a page, with a line for each paragraph or table row."""

    _UNSEEN = ("style", "script", "title")
    _BLOCKS = re.compile(r"p|div|br|hr|tr|li|h\d|table|caption|pre|blockquote")

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._unseen = False
        self._link = ""

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html)
        parser.close()
        lines = (" ".join(line.split()).removeprefix("| ") for line in "".join(parser._pieces).split("\n"))
        return "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen = tag in self._UNSEEN
        if tag == "a":
            self._link = dict(attrs).get("href") or ""
        self._pieces.append(" | " if tag in ("td", "th") else "\n" if self._BLOCKS.fullmatch(tag) else "")

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        if tag == "a" and self._link.startswith("http") and self._link != self._pieces[-1]:
            self._pieces.append(f" ({self._link})")
        elif self._BLOCKS.fullmatch(tag):
            self._pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._pieces.append(data.replace("\n", " "))
