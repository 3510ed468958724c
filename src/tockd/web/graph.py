"""Lays out a run's steps from left to right. In a large graph, steps that are alike fold into one box."""

from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import groupby
from typing import Any, NamedTuple

WIDTH, HEIGHT = 164, 48
_COLUMN, _GAP, _LANE, _MARGIN = WIDTH + 40, 12, 6, 16
_MOST_IN_COLUMN = 6
_MOST_COLUMNS = 12
_TROUBLE = ("failed", "aborted", "running", "held")

Step = dict[str, Any]


@dataclass(eq=False)
class Box:
    """With no steps it is a lane, which keeps a long edge clear of the boxes that it passes."""

    steps: list[Step]
    column: int
    needs: list["Box"] = field(default_factory=list)
    x: float = 0
    y: float = 0

    @property
    def height(self) -> int:
        return HEIGHT if self.steps else _LANE

    @property
    def middle(self) -> float:
        return self.y + self.height / 2


class Graph(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    edges: str  # one path


def lay_out(steps: list[Step]) -> Graph:
    columns = _folded(steps)
    _join(steps, columns)
    height = max(_height_of(column) for column in columns) + 2 * _MARGIN
    edges = []
    for number, column in enumerate(columns):
        column.sort(key=lambda box: sum(one.middle for one in box.needs) / (len(box.needs) or 1))
        y = (height - _height_of(column)) / 2
        for box in column:
            box.x, box.y = _MARGIN + number * _COLUMN, y
            y += box.height + _GAP
            for one in box.needs:
                bend = (one.x + WIDTH + box.x) / 2
                edges.append(
                    f"M{one.x + WIDTH} {one.middle}C{bend} {one.middle} {bend} {box.middle} {box.x} {box.middle}"
                )
                edges.append("m-5 -3.5l4.5 3.5l-4.5 3.5" if box.steps else f"h{WIDTH}")
    boxes = [box for column in columns for box in column if box.steps]
    return Graph((len(columns) - 1) * _COLUMN + WIDTH + 2 * _MARGIN, height, boxes, "".join(edges))


def _height_of(column: list[Box]) -> float:
    return sum(box.height + _GAP for box in column) - _GAP


def _folded(steps: list[Step]) -> list[list[Box]]:
    depths: dict[int, int] = {}
    for place in TopologicalSorter({place: step["needs"] for place, step in enumerate(steps)}).static_order():
        depths[place] = max((depths[needed] + 1 for needed in steps[place]["needs"]), default=0)
    layers: list[list[Step]] = [[] for _ in range(max(depths.values()) + 1)]
    for place, step in enumerate(steps):
        layers[depths[place]].append(step)
    columns: list[list[list[Step]]] = []
    is_long = len(layers) > _MOST_COLUMNS
    for is_calm, stretch in groupby(layers, key=lambda layer: all(step["state"] not in _TROUBLE for step in layer)):
        run = list(stretch)
        if is_long and is_calm and len(run) > 3:  # the ends stay, since they touch the trouble
            columns += [_column(run[0]), _by_state([step for layer in run[1:-1] for step in layer]), _column(run[-1])]
        else:
            columns += map(_column, run)
    return [[Box(group, number) for group in column] for number, column in enumerate(columns)]


def _column(layer: list[Step]) -> list[list[Step]]:
    if len(layer) <= _MOST_IN_COLUMN:
        return [[step] for step in layer]
    troubled = sorted(
        (step for step in layer if step["state"] in _TROUBLE), key=lambda one: _TROUBLE.index(one["state"])
    )
    alone = {id(step): [step] for step in troubled[: _MOST_IN_COLUMN - 2]}
    return [*alone.values(), *_by_state([step for step in layer if id(step) not in alone])]


def _by_state(steps: list[Step]) -> list[list[Step]]:
    groups = defaultdict(list)
    for step in steps:
        groups[step["state"]].append(step)
    return list(groups.values())


def _join(steps: list[Step], columns: list[list[Box]]) -> None:
    boxes = [box for column in columns for box in column]
    box_of = {id(step): box for box in boxes for step in box.steps}
    lanes: dict[Box, list[Box]] = {box: [box] for box in boxes}
    for box in boxes:
        for source in dict.fromkeys(box_of[id(steps[place])] for step in box.steps for place in step["needs"]):
            way = lanes[source]
            while (column := way[-1].column + 1) < box.column:
                way.append(Box([], column, [way[-1]]))
                columns[column].append(way[-1])
            if source.column < box.column:
                box.needs.append(way[box.column - source.column - 1])
