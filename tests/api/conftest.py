import httpx2
import pytest
from harness import ScratchSite


class Served:
    """A site whose scheduler serves HTTP on a free port."""

    def __init__(self, site, *options):
        self.site = site
        self.process = site.serve("--listen", "127.0.0.1:0", *options)
        self.call = site.client.call
        self.url = self.call("site.status")["url"]
        self.token = self.new_token("boss", "admin")
        self.http = self.client_with(self.token)

    def new_token(self, name, role):
        return self.site.tockd("token", "create", name, "--role", role).stdout.strip()

    def client_with(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=False)

    def submit(self, **job):
        reply = self.http.post("/runs", json=job)
        assert reply.status_code == 201, reply.text
        return reply.json()["id"]

    def ended(self, run_id):
        return self.http.get(f"/runs/{run_id}/wait").json()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One server for a whole file."""
    with pytest.MonkeyPatch.context() as patch, ScratchSite(tmp_path_factory.mktemp("served"), None, patch) as site:
        yield Served(site)


@pytest.fixture
def serve():
    return Served
