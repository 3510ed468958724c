import pytest


@pytest.mark.parametrize("noun", ["jobs", "variables"])
def test_listings_by_name_come_in_pages(served, noun):
    names = ["Zed", "a_b", "ab", "b", "c"]
    for name in names:
        served.site.client.apply({"name": name, "shell": "true"})
        served.call("variable.set", {"name": name, "value": 1})
    pages, reply = [], served.http.get(f"/{noun}?limit=2")
    while True:
        pages.append([one["name"] for one in reply.json()])
        if "next" not in reply.links:
            break
        reply = served.http.get(served.url + reply.links["next"]["url"])
    assert pages == [names[:2], names[2:4], names[4:]]
    assert len(served.http.get(f"/{noun}").json()) == len(names)
