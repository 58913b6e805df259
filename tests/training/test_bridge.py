"""The Bridge on real Transform outputs: what it accepts, what it refuses, what it publishes."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx import v1 as tfx
from tfx.types.channel import union

from tests.training.support import run_bridge, types, write_examples
from tfx_bridge import Bundle, LabelTransform
from tfx_bridge.bundle import provenance
from tfx_bridge.bundle.sources import Sources, Span
from tfx_bridge.components import TransformedExampleBridge
from tfx_bridge.errors import BridgeError

LABEL = LabelTransform("label")


def made(bundle):
    return {check.name for check in bundle.checks if check.made}


@pytest.fixture
def copies(main_run, tmp_path):
    """Transform's outputs in folders whose names say nothing of where they came from."""
    keys = ("transformed_examples", "transform_graph", "post_transform_stats")
    return [
        shutil.copytree(main_run.transform[key].uri, tmp_path / f"cópy [{index}]")
        for index, key in enumerate(keys)
    ]


def transformed_rows(main_run, split):
    records = tf.data.TFRecordDataset(main_run.bundle.files(split), "GZIP")
    return [
        {
            name: list(getattr(feature, feature.WhichOneof("kind")).value)
            for name, feature in tf.train.Example.FromString(record).features.feature.items()
        }
        for record in records.as_numpy_iterator()
    ]


def test_records_its_checks_and_copies_no_example(main_run):
    bundle = main_run.bundle
    assert made(bundle) == {"provenance", "schema", "statistics"}
    assert bundle.examples_uris == (main_run.transform["transformed_examples"].uri,)
    stored = {path.name for path in Path(bundle.uri).rglob("*") if path.is_file()}
    assert stored == {"bundle.json", "schema.pbtxt", "FeatureStats.pb"}
    properties = main_run.outputs("TransformedExampleBridge")["bundle"].custom_properties
    assert properties["num_examples_eval"].int_value == 50
    assert properties["checks_made"].string_value == "provenance, schema, statistics"


@pytest.mark.portable
def test_stock_schema_gen_and_example_validator_use_the_statistics(main_run):
    schema = tfdv.load_schema_text(main_run.outputs("SchemaGen")["schema"].uri + "/schema.pbtxt")
    assert list(tfdv.get_domain(schema, "animal").value) == ["cat", "dog", "owl"]
    folder = Path(main_run.outputs("ExampleValidator")["anomalies"].uri)
    train, evaluation = (
        anomalies_pb2.Anomalies.FromString((folder / split / "SchemaDiff.pb").read_bytes())
        for split in ("Split-train", "Split-eval")
    )
    assert not train.anomaly_info
    assert "emu" in evaluation.anomaly_info["animal"].description


def test_copies_are_checked_by_content_alone(copies, tmp_path):
    bundle = run_bridge(tmp_path, *copies)
    assert made(bundle) == {"schema", "statistics"}
    assert set(next(iter(bundle.dataset("eval", 2)))) >= {"label", "x"}
    with pytest.raises(BridgeError, match="no label"):
        bundle.class_weights()


def test_any_spans_shards_and_split_names(main_run, tmp_path):
    generator, rows = random.Random(0), transformed_rows(main_run, "train")
    spans = [
        {"fit": generator.choices(rows, k=generator.randrange(1, 40)), "hold-out_2": []}
        for _ in range(3)
    ]
    folders = [write_examples(tmp_path / f"s{i}", s, shards=i + 1) for i, s in enumerate(spans)]
    label = LabelTransform("padded", ignore_id=0)
    bundle = run_bridge(tmp_path, folders, main_run.transform["transform_graph"], labels=label)

    ids = np.array([row["padded"] for span in spans for row in span["fit"]])
    assert (bundle.num_examples("fit"), bundle.num_examples("hold-out_2")) == (len(ids), 0)
    assert bundle.label_counts("fit").tolist() == np.bincount(ids[ids != 0]).tolist()
    assert bundle.statistics("fit").datasets[0].num_examples == len(ids)
    assert sum(len(label) for _, label, _ in bundle.dataset("fit", 8, shuffle=True)) == len(ids)
    assert list(bundle.dataset("hold-out_2", 8, shuffle=True)) == []
    assert made(bundle) == {"schema"}
    with pytest.raises(BridgeError, match=r"splits are \['fit', 'hold-out_2'\]"):
        bundle.class_weights()


def test_refuses_raw_examples_by_content(main_run, copies, tmp_path):
    with pytest.raises(BridgeError, match="do not belong together") as refusal:
        run_bridge(tmp_path, main_run.workspace.raw, copies[1], labels=LABEL)
    assert str(main_run.workspace.raw) in str(refusal.value)
    assert str(copies[1]) in str(refusal.value)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.pop(), "149 rows and the statistics 150"),
        (lambda rows: rows[-1].update(x=[50.0]), "'x' has maximum 50"),
        (lambda rows: rows[-1].update(animal_id=[5]), "id 5, but the graph gives ids up to 4"),
        (lambda rows: rows[-1].update(text=["raw"]), r"features \['text'\], which the graph"),
        (lambda rows: rows[-1].pop("x"), "'x' is missing from 1 of 150 rows"),
        (lambda rows: rows[-1].update(wide=[1]), "'wide' has 1 to 20 values a row"),
    ],
)
def test_refuses_content_that_differs_in_one_row(main_run, copies, tmp_path, change, message):
    rows = transformed_rows(main_run, "train") + transformed_rows(main_run, "eval")
    change(rows)
    # The second shard has the changed row, which so lies beyond the sample that is checked first.
    examples = write_examples(tmp_path / "changed", {"all": rows}, shards=2)
    with pytest.raises(BridgeError, match=message):
        run_bridge(tmp_path, examples, *copies[1:])
    assert not (tmp_path / "bundle" / "bundle.json").exists()


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (LabelTransform("lable"), "'lable', which is not among the features: 'label'"),
        (LabelTransform("rare", depth=2), "^Label 'rare' has the value 2, but depth is 2"),
        (LabelTransform("animal", vocabulary="animals"), "^Label 'animal' has the value 'emu'"),
    ],
)
def test_a_bad_label_gives_one_clear_error(copies, tmp_path, label, message):
    with pytest.raises(BridgeError, match=message):
        run_bridge(tmp_path, *copies, labels=label)


def test_damaged_or_missing_files(copies, tmp_path):
    (shard,) = (copies[0] / "Split-eval").iterdir()
    shard.write_bytes(shard.read_bytes()[:-200])
    with pytest.raises(BridgeError, match="is damaged"):
        run_bridge(tmp_path, *copies[:2])
    shard.unlink()
    with pytest.raises(BridgeError, match="split 'eval' are gone"):
        run_bridge(tmp_path, *copies)
    shutil.rmtree(copies[1])
    with pytest.raises(BridgeError, match="no transform graph at"):
        run_bridge(tmp_path, *copies)


def test_refuses_pre_transform_statistics(main_run, tmp_path):
    keys = ("transformed_examples", "transform_graph", "pre_transform_stats")
    with pytest.raises(BridgeError, match="was given Transform's pre_transform_stats"):
        run_bridge(tmp_path, *(main_run.transform[key] for key in keys))


@pytest.mark.parametrize(
    ("examples", "graph", "outcome"),
    [
        ("T/transformed_examples/4", "T/transform_graph/4", True),
        ("T_2/transformed_examples/4/1", "T_2/transform_graph/4", True),
        ("T_-123456789/transformed_examples/0", "T_-123456789/transform_graph", True),
        ("a/transformed_examples", "b/transform_graph", False),
        ("T/transformed_examples/4", "T/transform_graph/9", "execution 4 of .* execution 9 of"),
        ("T/transformed_examples/4", "U/transform_graph/4", "of .*/T and .*/U"),
        ("T_123456789/transformed_examples", "T_987654321/transform_graph", "123456789 of"),
        ("CsvExampleGen/examples/1", "T/transform_graph/4", "raw ones"),
    ],
)
def test_provenance_in_local_and_vertex_layouts(copies, tmp_path, examples, graph, outcome):
    shutil.copytree(copies[1], tmp_path / graph)
    sources = Sources((Span(str(tmp_path / examples), ("train",)),), str(tmp_path / graph), None)
    if isinstance(outcome, bool):
        assert provenance.check_provenance(sources).made is outcome
    else:
        with pytest.raises(BridgeError, match=outcome):
            provenance.check_provenance(sources)


def test_wrong_wiring_is_refused_when_the_pipeline_is_built(workspace):
    raw, _, first = workspace.transform_nodes()
    second = workspace.transform_nodes()[-1].with_id("Second")
    graph = first.outputs["transform_graph"]
    with pytest.raises(BridgeError, match=r"Second\.outputs.*Transform\.outputs"):
        TransformedExampleBridge(second.outputs["transformed_examples"], graph)
    with pytest.raises(BridgeError, match=r"Raw\.outputs.*Transform\.outputs.*raw examples"):
        TransformedExampleBridge(raw.outputs["result"], graph)
    with pytest.raises(BridgeError, match="pre_transform_stats"):
        examples, statistics = map(
            first.outputs.get, ("transformed_examples", "pre_transform_stats")
        )
        TransformedExampleBridge(examples, graph, statistics)
    with pytest.raises(BridgeError, match="materialize=False"):
        TransformedExampleBridge.from_transform(workspace.transform_nodes(materialize=False)[-1])
    with pytest.raises(BridgeError, match="takes a Transform component, not a Importer"):
        TransformedExampleBridge.from_transform(raw)


def test_one_transform_of_two_spans(workspace):
    raw, schema, _ = workspace.transform_nodes()
    second = tfx.dsl.Importer(
        str(shutil.copytree(workspace.raw, workspace.root / "raw2")),
        types.Examples,
        properties={"split_names": json.dumps(["train", "eval"])},
    )
    transform = tfx.components.Transform(
        union([raw.outputs["result"], second.outputs["result"]]),
        schema.outputs["result"],
        preprocessing_fn="tests.training.user_code.small_preprocessing_fn",
        custom_config={},
        disable_analyzer_cache=True,
    )
    bridge = TransformedExampleBridge.from_transform(transform, LABEL)
    workspace.run("spans", [raw, second, schema, transform, bridge])

    bundle = Bundle.load(workspace.artifacts("spans", bridge.id)["bundle"])
    assert bundle.label_counts("train").tolist() == [180, 20]
    assert len(bundle.file_patterns("train")) == 2
    assert made(bundle) == {"provenance", "schema", "statistics"}

    outputs = workspace.artifacts("spans", "Transform")
    others = (outputs["transform_graph"], outputs["post_transform_stats"])
    one_span = run_bridge(workspace.root / "one", bundle.examples_uris[1], *others)
    assert (one_span.num_examples("train"), made(one_span)) == (100, {"provenance", "schema"})
