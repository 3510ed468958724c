"""Pages by id, which are read from the ends of indexes."""

from tockd.dialects.calling import has


def test_a_page_by_id_is_that_part_of_the_whole(site):
    client = site.client
    ids = [client.publish(f"q{number % 3}", "c", priority=number % 2).id for number in range(18)]
    other = client.submit({"shell": "true", "queue": "q1"}).id
    client.call("run.cancel", {"ids": ids[::4]})
    messages = has("kind", "=", "message")
    for scope, expected in (
        ({"where": messages}, ids),
        ({"queue": "q1"}, [*ids[1::3], other]),
        ({"where": {"all": [has("queue", "=", "q1"), {"all": [messages, has("priority", "=", 1)]}]}}, ids[1::6]),
        ({"where": {"any": [messages, has("queue", "=", "q1")]}}, [*ids, other]),
    ):
        for descending in (False, True):
            page = {"order": [{"field": "id", "descending": descending}], "offset": 1, "limit": 4}
            found = client.call("run.select", scope | page)
            assert [row[0] for row in found["rows"]] == sorted(expected, reverse=descending)[1:5]
            assert found["total"] == len(expected)
