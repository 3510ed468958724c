"""`doctor`'s checks of the store. They need no settings, and migrate nothing."""

import time
from collections import Counter
from collections.abc import Iterator

from tockd.config.sealing import Sealer
from tockd.node.doctor_findings import Finding, ok, problem, some_of, warning
from tockd.store import health, jobs, queues, secrets, site_pause
from tockd.store.copying import SCRIPTS, WholeStore
from tockd.timing.instants import SECOND, to_rfc3339
from tockd.wire.home import Home

RESTORE = "stop the scheduler, keep a copy of the home, and tockd restore the last backup"

_MOST_CLOCK_DIFFERENCE = 2.0


def check_sqlite(store: WholeStore) -> Iterator[Finding]:
    if faults := health.damage(store.db):
        yield problem(f"the store is damaged: {' '.join('; '.join(faults).split())[:300]}", RESTORE)
    yield ok("SQLite finds no damage")


def check_postgres(store: WholeStore) -> Iterator[Finding]:
    for name in health.settings_turned_off(store.db):
        fix = f"set {name} = on in PostgreSQL's settings, and reload it"
        if name == "autovacuum":
            yield warning("autovacuum is off, so starts get ever slower", fix)
        else:
            yield problem(f"{name} is off, so a power cut can lose accepted runs", fix)
    if old := health.oldest_transaction(store.db):
        yield warning(str(old), f"end that transaction, if need be with SELECT pg_terminate_backend({old.pid})")
    yield ok("PostgreSQL is durable, and nothing blocks its vacuum")


def check_clock(store: WholeStore) -> Iterator[Finding]:
    before = time.time()
    theirs = float(store.db.value("SELECT extract(epoch FROM clock_timestamp())"))
    difference = max(0, before - theirs, theirs - time.time())
    if difference > _MOST_CLOCK_DIFFERENCE:
        yield warning(f"the database's clock is {difference:.0f} s from this machine's", "run NTP on both")
    yield ok("the database's clock agrees with this machine's")


def check_format(version: int) -> Iterator[Finding]:
    if version > len(SCRIPTS):
        yield problem(f"the store has format {version}, and this tockd knows only {len(SCRIPTS)}", "upgrade tockd")
    elif not version:
        yield warning("there is no store yet", "tockd start, or tockd restore FILE")
    elif version < len(SCRIPTS):
        yield warning(
            f"the store has format {version}, and will be migrated to {len(SCRIPTS)}; jobs and runs are not checked",
            "tockd backup FILE, then restart the scheduler",
        )
    yield ok(f"the store has format {version}")


def check_key(store: WholeStore, home: Home) -> Iterator[Finding]:
    sealer, fix = Sealer(home), f"put this site's own key back in {home.key}"
    if names := [name for name, sealed, *_ in secrets.every(store.db) if not sealer.opens(sealed)]:
        yield problem(f"the key does not open the secrets {some_of(names)}", f"{fix}, or tockd secret set each again")
    shut = Counter(table for table, sealed in store.sealed_values() if table != "secrets" and not sealer.opens(sealed))
    for table, count in shut.items():
        yield warning(f"the key does not open {count:,} saved {table}, so runs that need them cannot start", fix)
    yield ok("everything sealed can be opened")


def check_pauses(store: WholeStore) -> Iterator[Finding]:
    if pause := site_pause.get(store.db):
        since = to_rfc3339(pause.since // SECOND * SECOND)
        yield warning(f"the site is {pause}: nothing has started, fired or been pruned since {since}", "tockd unpause")
    if names := [name for name, switches in queues.every(store.db).items() if switches.paused]:
        yield warning(f"paused queues: {some_of(names)}", "tockd queue unpause NAME")
    paused = [job for job in jobs.every(store.db) if job.paused]
    if names := [job.name for job in paused if job.pause_reason]:
        yield warning(f"jobs that tockd has paused: {some_of(names)}", "tockd why NAME, then tockd job unpause NAME")
    if names := [job.name for job in paused if not job.pause_reason]:
        yield warning(f"paused jobs: {some_of(names)}", "tockd job unpause NAME")
    yield ok("nothing is paused")
