"""Finding runs by name, owner, date and time."""

from tockd.store import searching


def test_pages_of_a_search_add_up_to_every_match(team, monkeypatch):
    monkeypatch.setattr(searching, "MOST_EXAMINED", 12)
    monkeypatch.setattr(searching, "_SMALL_RANGE", 3)
    team.site.write("home/config.yaml", "timezone: UTC")
    admin, ada = team.admin, team.add("ada", "author")
    for day in range(4):
        for number in range(12):
            job = {"name": f"Load 100% of {number % 4}", "queue": f"q{number % 3}", "shell": "true", "hold": True}
            (ada if number % 2 else admin).submit(**job)
        team.clock.advance(86_400 * (day < 3))
    every = admin("run.list", limit=100)
    admin("run.cancel", ids=[every[1]["id"], every[-1]["id"]])

    def found(**search):
        ids, page = [], {"next": None}
        while (page := ada("run.search", limit=5, before=page["next"], **search))["next"]:
            ids += [run["id"] for run in page["runs"]]
        return ids + [run["id"] for run in page["runs"]]

    def those(test):
        return [run["id"] for run in every if test(run)]

    assert found() == those(bool)
    assert found(name="lOAD 100% of 3") == those(lambda run: run["name"].endswith("3"))
    assert found(name="_") == []
    assert ada("run.search", name="_")["next"]  # one call looks only so far
    assert found(owner="ada", queue="q1") == those(lambda run: (run["owner"], run["queue"]) == ("ada", "q1"))
    second_day = those(lambda run: run["date"] == "2027-03-02")
    assert found(date="2027-03-02") == found(since="2027-03-02", until="2027-03-03") == second_day != []
    assert found(since="today") == those(bool)[:12]
    assert found(ended_since="today") == [every[1]["id"], every[-1]["id"]]
    assert [run["id"] for run in team.site.json("ls", "--date", "2027-03-02", "--limit", 7)] == second_day[:7]
    assert team.site.tockd("ls", "--owner", "ada", "--count").stdout == "24\n"
