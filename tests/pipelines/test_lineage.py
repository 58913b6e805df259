import json
import shutil

from tests.pipelines import command


def test_a_pushed_model_leads_to_its_examples_graph_and_statistics(first_demo, capfd):
    summary = first_demo.summary
    # Whatever later runs, cached or not, have added to the store.
    lineage = command.printed_json(
        capfd, "lineage", first_demo.output, "--model", summary["pushed_model"]
    )
    sources = {(entry["node"], entry["output"]): entry for entry in lineage["came_from"]}

    assert lineage["model"]["uri"] == summary["model"]
    assert lineage["model"]["properties"]["classes"] == summary["classes"]
    assert len(sources) == len(lineage["came_from"])
    assert sources.keys() >= {
        ("ImportExampleGen", "examples"),
        ("Transform", "transformed_examples"),
        ("Transform", "transform_graph"),
        ("Transform", "post_transform_stats"),
    }
    bundle = sources["TransformedExampleBridge", "bundle"]
    assert bundle["uri"] == summary["bundle"]
    assert lineage["model"]["inputs"]["bundle"] == [bundle["id"]]
    assert {entry["run"] for entry in sources.values()} == {lineage["model"]["run"]}


def test_the_newest_model_is_the_default_and_the_store_is_not_changed(first_demo, capfd, tmp_path):
    store = shutil.copy(first_demo.output / "metadata.sqlite", tmp_path / "a store [1]?#.db")
    before = store.read_bytes()
    newest = json.loads((first_demo.output / "summary.json").read_text())["model"]

    lines = command.in_this_process(capfd, "lineage", store).stdout.splitlines()
    unknown = command.in_this_process(capfd, "lineage", store, "--model", "999")

    assert lines[1].split()[1:] == ["Model", "Trainer", "model", newest]
    assert unknown.returncode == 2
    assert f"newest models have the ids {lines[1].split()[0]}" in unknown.stderr
    assert store.read_bytes() == before
