"""`pause` and `unpause`."""

from __future__ import annotations

from tockd.cli.command import Command, given


def pause(command: Command) -> None:
    command.add_argument("--reason", metavar="TEXT", help="shown by status, why and doctor")
    answer = command.call("site.pause", given(command.parse(), "reason"))
    command.show(answer, lambda: f'the site is {answer["paused"]}; nothing new starts until "tockd unpause"')


def unpause(command: Command) -> None:
    command.parse()
    command.show(command.call("site.unpause", {}), lambda: "the site is not paused")
