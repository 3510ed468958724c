"""A scheduler with its console, and users of it."""

import shutil

import httpx2
from playwright.sync_api import expect

CHROMIUM = shutil.which("chromium")

expect.set_options(timeout=20_000)


class Console:
    def __init__(self, site):
        self.site = site
        self.process = site.serve("--listen", "127.0.0.1:0")
        self.call = site.client.call
        self.url = self.call("site.status")["url"]
        self._clients = {}

    def stranger(self):
        """Sends what a browser on one of the console's pages would."""
        return httpx2.Client(base_url=self.url, headers={"origin": self.url}, timeout=60, trust_env=False)

    def http(self, role="admin"):
        """Logged in as the user `the-ROLE`."""
        if role not in self._clients:
            self.call("user.add", {"name": f"the-{role}", "role": role})
            secret = self.call("user.link", {"name": f"the-{role}"})["secret"]
            self._clients[role] = self.stranger()
            assert self._clients[role].post("/login", data={"do": "link", "secret": secret}).status_code == 303
        return self._clients[role]

    def cookies(self, role):
        return [(name, value) for name, value in self.http(role).cookies.items() if "session" in name]

    def apply(self, text):
        self.site.tockd("apply", self.site.write("jobs.yaml", text))

    def ran(self, **job):
        """The id of a run that has ended."""
        run = self.site.client.submit(job)
        run.wait()
        return run.id

    def held(self, **job):
        return self.site.client.submit(job, hold=True).id
