import httpx2
import pytest
from harness import ScratchSite


class Ubq:
    """A served site, spoken to as ubq's clients do."""

    def __init__(self, site):
        self.site = site
        site.serve("--listen", "127.0.0.1:0")
        self.url = site.client.call("site.status")["url"]
        self.http = httpx2.Client(base_url=f"{self.url}/rest", timeout=60, trust_env=False)
        self.tokens = {None: ""}
        for role in ("viewer", "operator", "author", "admin"):
            self.tokens[role] = site.client.call("token.create", {"name": f"an-{role}", "role": role})["token"]

    def post(self, method, body, role="admin", entity="ubq_messages", headers=()):
        headers = {"Authorization": f"Bearer {self.tokens[role]}".strip(), **dict(headers)}
        return self.http.post(f"/{entity}/{method}", json=body, headers=headers)

    def ok(self, method, role="admin", entity="ubq_messages", **body):
        reply = self.post(method, body, role, entity)
        assert reply.is_success, reply.text
        return reply.json()

    def refusal(self, status, method, role="admin", entity="ubq_messages", headers=(), **body):
        reply = self.post(method, body, role, entity, headers)
        assert (reply.status_code, reply.json().get("success")) == (status, False), reply.text
        return reply.json()["errMsg"]

    def rows(self, fields, *conditions, entity="ubq_messages", **more):
        """Each condition is an attribute, a UBQL condition and perhaps a value."""
        where = {
            f"c{number}": {"expression": f"[{name}]", "condition": condition, **({"value": value[0]} if value else {})}
            for number, (name, condition, *value) in enumerate(conditions)
        }
        return self.ok("select", entity=entity, fieldList=fields.split(), whereList=where, **more)["resultData"]["data"]


@pytest.fixture(scope="module")
def ubq(tmp_path_factory, request):
    """One server for a whole file: on SQLite, unless the test's parameter names the other store."""
    on_postgres = getattr(request, "param", None) == "postgres"
    url = request.getfixturevalue("postgres").create_database() if on_postgres else None
    with pytest.MonkeyPatch.context() as patch, ScratchSite(tmp_path_factory.mktemp("ubq"), url, patch) as site:
        served = Ubq(site)
        with served.http:
            yield served
