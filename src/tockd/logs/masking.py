"""Hides secrets in text, data and streams of output.

Users' own interpreters load this file by its path, so it runs on Python 3.9 and imports nothing of tockd.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from itertools import accumulate

TYPE_CHECKING = False  # importing typing would slow every worker's start
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any, Literal

    Span = tuple[int, int]

MASK = b"***"
SHORTEST = 4  # anything shorter would mask ordinary words

# `base64` breaks its lines wherever the 76th column falls, so a secret is also sought across such breaks.
_COLUMNS = 76
_FULL_LINE = rb"[A-Za-z0-9+/_-]{%d}" % _COLUMNS
_WRAPS = (re.compile(rb"\n(?<=%s\n)" % _FULL_LINE), re.compile(rb"\r(?<=%s\r)\n?" % _FULL_LINE))
_ADDRESS_WITH_PATH = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#@]+/[^?#]+)")


def spellings(secret: str) -> list[str]:
    """The ways in which programs commonly write `secret`."""
    if not secret.strip():
        return []
    found = [line.strip() for line in secret.splitlines()]
    if address := _ADDRESS_WITH_PATH.match(secret.strip()):  # messages leave out an address's login and query
        found.append(address[1] + address[2])
    for text in (secret, secret.strip()):
        found += [text, *_escaped(text), *_in_urls(_encode(text)), *_in_base64(_encode(text))]
    return [spelling for spelling in dict.fromkeys(found) if len(spelling) >= SHORTEST]


def _escaped(text: str) -> Iterator[str]:
    import html
    import json

    for in_json in (json.dumps(text), json.dumps(text, ensure_ascii=False)):
        yield from (in_json[1:-1], in_json[1:-1].replace("/", "\\/"))
    for tail in ("", '"'):  # repr escapes an apostrophe only in a text that has both kinds of quote
        end = -1 - len(tail)
        yield from (repr(text + tail)[1:end], ascii(text + tail)[1:end], repr(_encode(text + tail))[2:end])
    in_html = html.escape(text)
    decimal = in_html.replace("&#x27;", "&#39;")
    yield from (in_html, decimal, decimal.replace("&quot;", "&#34;"), html.escape(text, quote=False))
    yield text.replace("'", "'\\''")  # the shell's `set -x`


def _in_urls(secret: bytes) -> Iterator[str]:
    from urllib.parse import quote, quote_plus

    for quoted in (quote(secret), quote(secret, safe=""), quote(secret, safe="!*'()"), quote_plus(secret)):
        yield from (quoted, re.sub("%..", lambda escape: escape[0].lower(), quoted))


def _in_base64(secret: bytes) -> Iterator[str]:
    from base64 import b64encode, urlsafe_b64encode

    for encode in (b64encode, urlsafe_b64encode):
        yield from (encode(secret).decode(), encode(secret + b"\n").decode())
        for before in range(3):  # only the characters that the bytes around the secret have no part in
            yield encode(bytes(before) + secret).decode()[(before * 8 + 5) // 6 : (before + len(secret)) * 8 // 6]


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


class Masker:
    def __init__(self, spellings: Iterable[str]) -> None:
        needles = {_encode(spelling) for spelling in spellings if spelling}
        self._search = _Search(needles) if needles else None

    def text(self, text: str) -> str:
        if not self._search:
            return text
        return self.stream().flush(_encode(text)).decode("utf-8", "surrogatepass")

    def value(self, data: Any) -> Any:
        """A copy of JSON data. A number that spells a secret becomes masked text."""
        if not self._search or data is None or isinstance(data, bool):
            return data
        if isinstance(data, str):
            return self.text(data)
        if isinstance(data, (int, float)):
            masked = self.text(str(data))
            return data if masked == str(data) else masked
        if isinstance(data, (list, tuple)):
            return list(map(self.value, data))
        if isinstance(data, dict):
            copy = {}
            for key, item in zip(map(self.value, data), data.values()):  # noqa: B905 (no `strict` in 3.9)
                while key in copy:  # two keys that are masked alike keep both their values
                    key += "*"
                copy[key] = self.value(item)
            return copy
        return data

    def json(self, text: str) -> str:
        import json

        try:
            return json.dumps(self.value(json.loads(text)), separators=(",", ":"))
        except RecursionError:  # too deep to take apart, so it becomes text
            return json.dumps(self.text(text))

    def stream(self) -> MaskingStream:
        return MaskingStream(self._search)


class MaskingStream:
    """Gives the same bytes however the writes are split, holding back only what could begin a secret."""

    def __init__(self, search: _Search | None) -> None:
        self._search = search
        self._earlier = b""  # the end of what has been passed on, which tells whether a line is full
        self._held = b""
        self._masked = 0  # how much of `_held` the last mask already stands for

    def feed(self, data: bytes) -> bytes:
        return self._pass_on(data, more_to_come=True)

    def flush(self, data: bytes = b"") -> bytes:
        return self._pass_on(data, more_to_come=False)

    def _pass_on(self, data: bytes, more_to_come: bool) -> bytes:
        if not self._search:
            return data
        data = self._held + data
        spans = self._search.spans(data)
        hold = self._search.unfinished(data) if more_to_come else len(data)
        if joined := _unwrap(self._earlier, data):
            spans += [
                (joined.place(start), joined.place(end - 1) + 1) for start, end in self._search.spans(joined.data)
            ]
            if more_to_come:
                hold = min(hold, joined.place(self._search.unfinished(joined.data)))

        parts = []
        done = self._masked
        for start, end in sorted(spans):
            if start >= hold:
                break
            if start >= done:
                parts += [data[done:start], MASK]
            done = max(done, end)
        parts.append(data[done:hold])
        self._earlier = (self._earlier + data[max(hold - _COLUMNS, 0) : hold])[-_COLUMNS:]
        self._held = data[hold:]
        self._masked = max(done - hold, 0)
        return b"".join(parts)


def _unwrap(earlier: bytes, data: bytes) -> _Joined | None:
    whole, offset = earlier + data, len(earlier)
    patterns = _WRAPS if b"\r" in data else _WRAPS[:1]
    breaks = sorted([found.span() for pattern in patterns for found in pattern.finditer(whole, offset)])
    return _Joined(whole, offset, breaks) if breaks else None


class _Joined:
    """What follows `offset` in `whole`, without the line breaks of wrapped base64."""

    def __init__(self, whole: bytes, offset: int, breaks: list[Span]) -> None:
        starts = [offset, *[end for _, end in breaks]]
        lines = [whole[starts[number] : end] for number, (end, _) in enumerate(breaks)]
        self.data = b"".join([*lines, whole[starts[-1] :]])
        self._offset = offset
        self._old_starts = starts
        self._new_starts = [0, *accumulate(map(len, lines))]

    def place(self, index: int) -> int:
        """Where a byte stood before the lines were joined."""
        line = bisect_right(self._new_starts, index) - 1
        return self._old_starts[line] - self._offset + index - self._new_starts[line]


class _Search:
    """Finds hundreds of needles at once, far quicker than a regular expression or a scan for each."""

    def __init__(self, needles: set[bytes]) -> None:
        self._sorted = sorted(needles)
        self._longest = max(map(len, needles))
        self._heads = {needle[:size] for needle in needles for size in (1, 2, 3, 4)}
        self._unsieved = [needle for needle in needles if len(needle) < 7]
        self._sieves = []
        medium = [needle for needle in needles if 7 <= len(needle) < 15]
        if len(medium) > 8:  # below that, a scan for each costs less than the sieve
            self._sieves.append(_Sieve(medium, 4))
        else:
            self._unsieved += medium
        if long := [needle for needle in needles if len(needle) >= 15]:
            self._sieves.append(_Sieve(long, 8))

    def spans(self, data: bytes) -> list[Span]:
        suspects = [needle for needle in self._unsieved if needle in data]
        for sieve in self._sieves:
            suspects += sieve.suspects(data)
        return [span for needle in suspects for span in _occurrences(needle, data)]

    def unfinished(self, data: bytes) -> int:
        """Where the longest ending starts that more bytes could make into a needle; `len(data)` if none."""
        heads = self._heads
        for start in range(max(len(data) - self._longest + 1, 0), len(data)):
            if data[start : start + 4] in heads:
                ending = data[start:]
                following = bisect_right(self._sorted, ending)
                if following < len(self._sorted) and self._sorted[following].startswith(ending):
                    return start
        return len(data)


class _Sieve:
    """Wherever a needle lies, it covers one of the data's aligned machine words, and a set tests those in C."""

    def __init__(self, needles: list[bytes], width: int) -> None:
        self._width = width
        self._format: Literal["I", "Q"] = "I" if width == 4 else "Q"
        self._stride = (min(map(len, needles)) + 1) // width - 1  # longer needles let words be skipped
        self._needles_by_word: dict[int, list[bytes]] = {}
        for needle in needles:
            for start in range(self._stride * width):
                word = memoryview(needle[start : start + width]).cast(self._format)[0]
                self._needles_by_word.setdefault(word, []).append(needle)
        self._words = frozenset(self._needles_by_word)

    def suspects(self, data: bytes) -> set[bytes]:
        words = memoryview(data)[: len(data) - len(data) % self._width].cast(self._format)[:: self._stride]
        return {needle for word in self._words.intersection(words) for needle in self._needles_by_word[word]}


def _occurrences(needle: bytes, data: bytes) -> Iterator[Span]:
    """Overlapping ones too. A run of them, as of `0000` in a page of zeros, is crossed in long strides."""
    start = data.find(needle)
    while start >= 0:
        end = start + len(needle)
        following = data.find(needle, start + 1)
        if 0 <= following < end:
            run = needle[start - following :] * 64
            while data.startswith(run, end):
                end += len(run)
            following = data.find(needle, end - len(needle) + 1)
        yield start, end
        start = following
