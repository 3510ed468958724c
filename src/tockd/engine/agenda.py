"""What the engine knows between turns, so that a duty with nothing to do costs no query."""

import math
import time

from tockd.engine.claiming import Backlog
from tockd.engine.heartbeat import Heartbeat
from tockd.engine.vacuum_watch import VacuumWatch
from tockd.store import site_pause
from tockd.timing.instants import SECOND

# How often to look for what other processes have done. It also bounds the harm of a clock that jumps.
_LOOK_SECONDS = 0.5
_LONE_LOOK_SECONDS = 0.1
_HOUSEKEEPING_SECONDS = 2.0
# In a larger cluster each looks less often, so that looking takes no more of the lock than it does in this one.
_NODES_AT_FULL_PACE = 10


class Agenda:
    def __init__(self, root_id: int | None, heartbeat: Heartbeat) -> None:
        self.root_id = root_id  # a lone engine fires no schedules, prunes nothing and starts only that tree
        self.heartbeat = heartbeat
        self.other_nodes = 0
        self.draining = False
        self.hinted = False  # something has been put in line from outside
        self.placed_work_waits = False  # other nodes have left work that this one can take
        self.needs_whole_lock = True  # of late, more than plain runs has been ready
        self.trusted = False  # False at the start, and after a turn that failed
        self.paused: site_pause.Pause | None = None
        self.vacuum_watch = VacuumWatch()
        self.backlog = Backlog.MORE
        self.timer_at: float = math.inf  # by the store's clock
        self.schedule_at: float = math.inf
        self.deadline_at: float = math.inf
        self.rate_allows_at: float = math.inf
        self.mail_waits = False  # for a job that consumes its queue
        self.settings_seen: object = None
        self.replanned_to: int | None = None  # a job's id, while all are being planned under new settings
        self.look_at = 0.0  # by the monotonic clock
        self.housekeeping_at = 0.0

    def looked(self, clock: float) -> None:
        self.look_at = clock + (_LONE_LOOK_SECONDS if self.root_id else _LOOK_SECONDS * self._slowness)

    def kept_house(self, clock: float) -> None:
        self.housekeeping_at = clock + _HOUSEKEEPING_SECONDS * self._slowness

    @property
    def _slowness(self) -> float:
        return max(1, (self.other_nodes + 1) / _NODES_AT_FULL_PACE)

    def allows_plain_turn(self, now: int) -> bool:
        """Whether there are other nodes to share the lock with, and no duty is due but to settle and claim."""
        has_other_duty = self.needs_whole_lock or self.placed_work_waits or self.mail_waits or self.draining
        is_usual = self.trusted and self.replanned_to is None and not (self.root_id or self.paused or has_other_duty)
        return bool(self.other_nodes) and is_usual and self._seconds_to_next_duty(now) > 0

    def rest(self, clock: float) -> None:
        self.timer_at = self.schedule_at = self.deadline_at = self.rate_allows_at = math.inf
        self.backlog = Backlog.NONE
        self.kept_house(clock)
        if self.replanned_to is not None:  # to begin again when the pause is over
            self.replanned_to = self.settings_seen = None

    def seconds_to_next(self, now: int) -> float:
        if self.backlog is Backlog.MORE or self.replanned_to is not None:
            return 0
        return self._seconds_to_next_duty(now)

    def _seconds_to_next_duty(self, now: int) -> float:
        by_store = (min(self.timer_at, self.schedule_at, self.deadline_at, self.rate_allows_at) - now) / SECOND
        return max(0, min(by_store, min(self.look_at, self.housekeeping_at) - time.monotonic()))
