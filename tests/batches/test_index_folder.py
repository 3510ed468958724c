import runpy
import shutil
import threading
from pathlib import Path

from harness import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/index-folder"


def test_the_shipped_example(sqlite_site):
    site = sqlite_site
    shutil.copytree(EXAMPLE, site.folder, dirs_exist_ok=True)
    jobs = site.folder / "jobs.yaml"  # so that a slow machine fills its batches too
    jobs.write_text(jobs.read_text().replace("max_wait: 2s", "max_wait: 1h"))
    documents = {f"{number}.txt": f"document {number}" for number in range(1, 321)}
    for name, text in {**documents, "empty.txt": ""}.items():
        site.write(f"documents/{name}", text)
    with runpy.run_path("search_server.py")["SearchServer"](0) as server:
        site.tockd("var", "set", "index_url", f"http://127.0.0.1:{server.server_port}/")
        site.tockd("apply", "jobs.yaml")
        site.serve()
        # Until the server answers no flush can end, so five batches do their work and the rest wait.
        eventually(lambda: [one["state"] for one in site.client.call("batch.list")].count("flushing") == 5)
        eventually(lambda: site.client.count(job="index-document") == 321)
        assert site.client.count(job="index-document", state="succeeded") == 250
        site.tockd("batch", "close", site.client.call("batch.list")[0]["id"])
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.client.wait(timeout=60)
        server.shutdown()

    assert server.index == documents
    assert server.offers == {name: 2 if name.endswith("0.txt") else 1 for name in documents} | {"empty.txt": 3}
    batches = site.client.call("batch.list")
    assert sorted(one["size"] for one in batches if one["round"] == 1) == [21, *[50] * 6]
    assert site.client.count(job="index-report") == len(batches)
    (gave_up,) = site.client.runs(job="index-report", state="failed")
    assert b"3 times, which is the limit" in site.client.run(gave_up["id"]).log()
