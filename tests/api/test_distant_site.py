"""Commands whose own home knows nothing of the site."""

import os


def test_the_sites_settings_and_library_count_and_the_callers_do_not(sqlite_site, serve):
    site = sqlite_site
    site.write("home/steps/greet.yaml", "params: {who: world}\nshell: echo hello $PARAM_WHO")
    site.write("home/config.yaml", "{library: [steps], connections: {shop: 'sqlite://'}, calendars: {firm: {}}}")
    site.write("mine/config.yaml", "timezone: UTC")
    served = serve(site)
    env = os.environ | {
        "TOCKD_SERVER": served.url,
        "TOCKD_TOKEN": served.token,
        "TOCKD_HOME": str(site.folder / "mine"),
    }
    job = "calendar: firm\nsteps:\n- {use: greet, with: {who: there}}\n- sql: {db: shop, query: select 1}"
    site.write("job.yaml", job)
    site.tockd("apply", "job.yaml", env=env)
    assert b"hello there" in site.client.trigger("job").wait(20).log()
    for right, wrong, told in (
        ("greet", "gret", 'job.yaml:3: steps[0].use: there is no step "gret"'),
        ("firm", "frim", "job.yaml:1: calendar"),
    ):
        site.write("job.yaml", job.replace(right, wrong))
        assert told in site.tockd("apply", "job.yaml", env=env, status=2).stderr
    assert served.http.get("/library/..%2Fconfig").status_code == 422


def test_another_accounts_socket_is_no_site_to_back_up_or_examine(sqlite_site):
    env = os.environ | {"TOCKD_SOCKET": str(sqlite_site.folder / "not-mine/tockd.sock")}
    for command in (["doctor"], ["backup", "site.backup"]):
        assert "another's scheduler" in sqlite_site.tockd(*command, env=env, status=2).stderr


def test_why_names_the_boot(sqlite_site):
    sqlite_site.client.apply({"name": "tunnel", "schedule": "@reboot", "shell": "true"})
    assert [wait["kind"] for wait in sqlite_site.client.call("job.why", {"name": "tunnel"})["waits"]] == ["boot"]
