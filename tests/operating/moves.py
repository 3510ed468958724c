"""What the tests of this folder share."""

from harness import PATIENCE

# A group whose only step is skipped succeeds without a process.
NOTHING = {"steps": [{"name": "nothing", "when": "false", "shell": "true"}]}


def configure(site, text=""):
    site.write("home/config.yaml", f"timezone: UTC\n{text}")


def go_to(site, clock, time):
    clock.set(f"{time}Z")
    settle(site, clock)


def settle(site, clock):
    clock.advance(0)
    site.client.wait(timeout=PATIENCE)


def history(site, job, *fields):
    runs = reversed(site.client.runs(job=job, limit=100_000))
    return [tuple(run[field] for field in fields) if len(fields) > 1 else run[fields[0]] for run in runs]


def alerts(site):
    """The event and date of each delivery of a hook."""
    return [(run["name"].split(": ")[1], run["date"]) for run in reversed(site.client.runs(queue="hooks", limit=1000))]
