from tests.docs_code import python_blocks


def test_the_demo_pages_code_runs(first_demo, monkeypatch):
    monkeypatch.chdir(first_demo.output.parent)
    names = {}
    for block in python_blocks("docs/demos.md"):
        exec(block, names)

    assert names["suggestions"]["words"][0, 0] == "chased"
    assert names["pipeline"].components[-1].id == "Pusher"
    assert (first_demo.output.parent / "run/data/eval.tfrecord").stat().st_size > 10_000
