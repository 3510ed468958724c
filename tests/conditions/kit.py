"""Short ways to say what these tests do again and again."""

from harness import eventually


def until(name):
    """Shell text that runs until a file of that name is made."""
    return f"until [ -e {name} ]; do sleep 0.02; done"


def submit(site, shell="true", **keys):
    work = {} if keys.keys() & {"steps", "trigger"} else {"shell": shell}
    return site.client.submit({**work, "dir": str(site.folder), **keys})


def running(site, gate="go", **keys):
    """Returns a run whose script has begun, and goes on until the file `gate` is made."""
    run = submit(site, f"echo $$ > {gate}.pid; {until(gate)}", **keys)
    eventually(lambda: site.lines(f"{gate}.pid"))
    return run


def ended(run):
    return run.wait(30).state


def put(site, **values):
    for name, value in values.items():
        site.client.call("variable.set", {"name": name, "value": str(value)})


def values(site):
    return {one["name"]: one["value"] for one in site.client.call("variable.list")}


def waits(site, run):
    return site.client.call("run.why", {"id": run.id})["waits"]
