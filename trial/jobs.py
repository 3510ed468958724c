"""What the trial's runs do. Each appends its own account to one file, whose order of lines is the order of events.

begin RUN ATTEMPT PID PARENT MARK    MARK names what guards it, its stage in a workflow, or its instant
alive RUN ATTEMPT
end RUN ATTEMPT OUTCOME              the exit code, the value that it returns, or "raised"
report RUN BATCH ID:STATE...         and the same for "flush"
"""

import functools
import os
import time

import tockd

# `read` on a pipe that nobody writes to is a sleep that starts no process.
_PRELUDE = """me="$TOCKD_RUN_ID $TOCKD_ATTEMPT"
echo "begin $me $$ $PPID ${MARK:-${TOCKD_SCHEDULED_AT:--}}" >> "$EVIDENCE"
live() { for ((i = 0; i < $1; i++)); do read -t 0.02 <> "$PAUSE" || echo "alive $me" >> "$EVIDENCE"; done; }
RANDOM=$((TOCKD_RUN_ID * 7 + TOCKD_ATTEMPT))
"""
_ENDING = """code=$((RANDOM % 12 ? 0 : 3 + RANDOM % 90))
echo "end $me $code" >> "$EVIDENCE"; echo "output of $me"; exit $code"""
COMMAND = f"{_PRELUDE}live $((RANDOM % 25 ? RANDOM % 2 : 15))\n{_ENDING}"
# Its child has left the session and ignores TERM. It goes on for ten seconds unless it is stopped.
STUBBORN = f"""{_PRELUDE}export me; export -f live
setsid bash -c 'trap "" TERM; live 500' &
wait; {_ENDING}"""


@functools.cache
def _evidence() -> int:
    return os.open(os.environ["EVIDENCE"], os.O_WRONLY | os.O_APPEND)


def note(*words: object) -> None:
    os.write(_evidence(), f"{' '.join(map(str, words))}\n".encode())


def _begin() -> str:
    me = f"{os.environ['TOCKD_RUN_ID']} {os.environ['TOCKD_ATTEMPT']}"
    note("begin", me, os.getpid(), os.getppid(), os.environ.get("MARK", "-"))
    return me


@tockd.task
def work(number: int) -> int:
    me = _begin()
    if number % 400 == 0:
        time.sleep(0.15 if number % 4000 == 0 else 0.005)
    if number % 499 == 0 and int(os.environ["TOCKD_ATTEMPT"]) < 3:
        note("end", me, "raised")
        raise ValueError("as planned")
    note("end", me, value := number ^ os.getpid())
    return value


@tockd.task
def nothing(_: int) -> None:
    pass


def tell(what: str) -> int:
    me, batch = _begin(), tockd.current().input
    note(what, tockd.current().id, batch["id"], *(f"{one['id']}:{one['state']}" for one in batch["members"]))
    note("end", me, 0)
    return 0
