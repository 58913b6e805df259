import builtins
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from tfx import v1 as tfx
from traitlets.config import Config

from tests.report.notebooks import new_context
from tfx_bridge import Bundle, TransformBundle
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.proto import bundle_pb2
from tfx_bridge.report import Evaluation, register_visualizations

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    yield InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    InteractiveShell.clear_instance()
    for name in ("__IPYTHON__", "display"):
        vars(builtins).pop(name, None)


def channel_of(kind, uri):
    artifact = kind()
    artifact.uri = str(uri)
    return tfx.dsl.Channel(kind).set_artifacts([artifact])


def bundle_with(labels, counts):
    split = {"name": "train", "shards": [{"num_examples": 1234}], "label_counts": counts}
    protos = [label.to_resolved_proto() for label in labels]
    return Bundle("/b", bundle_pb2.BundleManifest(uri="/b", labels=protos, splits=[split]))


@pytest.mark.portable
def test_an_interactive_context_shows_both_channels(shell, tmp_path):
    context = new_context(tmp_path)
    register_visualizations()
    with capture_output() as shown:
        context.show(channel_of(TransformBundle, FIXTURES / "bundle_v1/Bridge/bundle/2"))
        context.show(
            channel_of(tfx.types.standard_artifacts.ModelEvaluation, FIXTURES / "evaluation_v1")
        )
    _, bundle, _, evaluation = (output.data["text/html"] for output in shown.outputs)
    assert "cat</th><td>3 <small>75.0%" in bundle
    assert "Not blessed." in evaluation


def test_a_bundle_with_many_classes_and_several_labels(browser, tmp_path):
    tokens = (
        b"<unk>",
        b"</table><script>window.ran=1</script>",
        *(b"w%d" % n for n in range(30_002)),
    )
    words = ResolvedLabelTransform(
        key="ids", vocabulary="v", depth=30_004, tokens=tokens, output_name="next"
    )
    price = ResolvedLabelTransform(key="price", encoding="identity", output_name="price")
    ids = list(range(30_004))
    counts = [
        {"ids": ids, "counts": [30_004 - n for n in ids]},
        {"is_continuous": True, "num_positions": 7},
    ]
    page = tmp_path / "bundle.html"
    page.write_text(bundle_with([words, price], counts)._repr_html_(), encoding="utf-8")
    assert page.stat().st_size < 10_000
    browser.open(page)
    names = browser.each("th.class")
    assert names[:2] == [token.decode() for token in tokens[:2]] and not browser.each("script")
    assert names[-1] == "and 29,992 rarer classes"
    assert browser.each("th.group")[1] == "Label price identity, for the output price"


def test_a_bundle_with_no_label():
    assert "1,234" in bundle_with([], [])._repr_html_()


def test_an_evaluation_keeps_its_styles_to_itself(browser, tmp_path):
    evaluation = Evaluation.load(FIXTURES / "evaluation_v1")
    page = tmp_path / "notebook.html"
    page.write_text(f"<meta charset=utf-8>{evaluation._repr_html_()}", encoding="utf-8")
    browser.open(page)
    assert browser.each("tbody tr:first-child > *") == [
        "categorical_accuracy",
        "0.6667",
        "0.3333",
        "+0.3333",
    ]
    assert browser.run("getComputedStyle(document.body).margin") == "8px"
    assert browser.each("iframe", "srcdoc") == [evaluation.html().strip()]
    assert not browser.complaints
