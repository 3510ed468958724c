"""Lists of ids as spans, `[[1, 500], [502, 502]]`, so that a thousand runs cost one entry."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence


def to_spans(ids: Sequence[int]) -> list[list[int]]:
    """Keeps the order of `ids`."""
    if ids and ids[-1] - ids[0] == len(ids) - 1 and list(ids) == list(range(ids[0], ids[-1] + 1)):
        return [[ids[0], ids[-1]]]
    spans: list[list[int]] = []
    for one in ids:
        if spans and spans[-1][1] == one - 1:
            spans[-1][1] = one
        else:
            spans.append([one, one])
    return spans


def from_spans(spans: Iterable[Sequence[int]]) -> list[int]:
    ids: list[int] = []
    for first, last in spans:
        ids += range(first, last + 1)
    return ids
