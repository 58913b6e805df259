"""The language-model demo, whole. Later runs go into the first run's folder, in this order."""

import collections
import math
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.pipelines import command, gpu, samples
from tfx_bridge import Bundle
from tfx_bridge.bundle.statistics import read_statistics
from tfx_bridge.pipelines.language_model import model as trainer_module
from tfx_bridge.pipelines.language_model.data import read_corpus
from tfx_bridge.pipelines.language_model.pipeline import Options

COMPONENTS = [
    "ImportExampleGen",
    "StatisticsGen",
    "SchemaGen",
    "Transform",
    "TransformedExampleBridge",
    "Trainer",
    "Evaluator",
    "Pusher",
]


def words_by_split(text):
    """Tokenized here in a way that suits the sample text, and owes nothing to the pipeline's."""
    return {
        split: [re.findall(r"<unk>|\w+|[,.]", row["text"].lower()) for row in rows]
        for split, rows in read_corpus(text).records.splits.items()
    }


def served_perplexity(summary, text, rivals=()):
    """The perplexity of a run's pushed model on a text's eval split, by NumPy.

    A word that only `rivals` has costs what a probability of 0 does.
    """
    ids = {name: index for index, name in enumerate(Bundle.load(summary["bundle"]).class_names)}
    model = tf.saved_model.load(summary["pushed_model"])
    losses = []
    for words in words_by_split(text)["eval"]:
        example = tf.train.Example()
        example.features.feature["text"].bytes_list.value.append(" ".join(words).encode())
        outputs = model.signatures["serving_default"](tf.constant([example.SerializeToString()]))
        (logits,) = outputs["scores"].numpy().astype(np.float64)
        assert logits.shape == (72, len(ids))
        for row, word in zip(logits, words, strict=False):
            loss = np.log(np.exp(row).sum()) - row[ids.get(word, ids["<oov>"])]
            losses.append(-np.log(1e-7) if word in rivals and word not in ids else loss)
    return math.exp(np.mean(losses))


@pytest.fixture(scope="module")
def second_run(first_demo):
    return command.demo_summary(first_demo.output, "--text", first_demo.text)


@pytest.mark.portable
def test_the_demo_beats_the_unigram_model_blesses_and_pushes(first_demo):
    summary = first_demo.summary

    assert summary["blessed"] is True
    assert 1 < summary["perplexity"] < summary["unigram_perplexity"] / 2
    assert summary["baseline_perplexity"] is None
    assert Path(summary["pushed_model"]).is_relative_to(first_demo.output / "serving")
    assert summary["perplexity"] == pytest.approx(
        served_perplexity(summary, first_demo.text), rel=1e-5
    )


def test_the_unigram_model_is_scored_on_the_same_tokens(first_demo):
    splits = words_by_split(first_demo.text)
    train, held_out = ([w for words in splits[s] for w in words] for s in ("train", "eval"))
    counts = collections.Counter(train)
    seen_once = sum(count == 1 for count in counts.values())
    shares = [(counts[word] if counts[word] > 1 else seen_once) / len(train) for word in held_out]
    expected = math.exp(-np.mean(np.log(shares)))

    assert any(counts[word] == 0 for word in held_out)
    assert first_demo.summary["eval_tokens"] == len(held_out)
    assert first_demo.summary["classes"] == len(counts) - seen_once + 3
    assert first_demo.summary["unigram_perplexity"] == pytest.approx(expected)
    assert read_corpus(first_demo.text).unigram_perplexity == pytest.approx(expected)


def test_the_terminal_gets_a_line_a_component_and_a_table(first_demo):
    lines = first_demo.process.stdout.splitlines()
    steps = [line.split()[0] for line in lines if re.search(r" done +\d+ s$", line)]

    assert [step for step in steps if step in COMPONENTS] == COMPONENTS
    assert f"{first_demo.summary['unigram_perplexity']:.2f}" in first_demo.process.stdout
    assert len(lines) < 25
    assert first_demo.process.stderr == ""
    assert "Component Trainer is running" in (first_demo.output / "demo.log").read_text()


def test_a_model_trained_as_on_a_gpu_runs_on_a_cpu(first_demo, tmp_path, monkeypatch):
    (statistics,) = first_demo.output.rglob("post_transform_stats/*")
    exported = gpu.train_as_on_a_gpu(
        trainer_module.run_fn,
        first_demo.summary,
        tmp_path / "model",
        monkeypatch,
        custom_config=vars(Options(epochs=1, max_steps=2, embedding_size=4, lstm_units=4)),
        post_transform_stats=read_statistics(str(statistics)),
    )
    perplexity = served_perplexity(
        {**first_demo.summary, "pushed_model": exported}, first_demo.text
    )
    assert 1 < perplexity < Bundle.load(first_demo.summary["bundle"]).num_classes


def test_the_pushed_model_suggests_next_words(first_demo):
    model = tf.saved_model.load(first_demo.summary["pushed_model"])
    words = model.signatures["next_words"](tf.constant(["The cat", "our CAFÉ served some"]))[
        "words"
    ]

    assert words[0, 0] == "chased"
    assert words[1, 0] == "crème"


def test_a_second_run_uses_the_cache_and_the_baseline(first_demo, second_run):
    assert second_run["cached"] == COMPONENTS[:6]
    assert second_run["model"] == first_demo.summary["model"]
    assert second_run["perplexity"] == pytest.approx(first_demo.summary["perplexity"])
    assert second_run["baseline_perplexity"] == pytest.approx(second_run["perplexity"])
    assert second_run["blessed"] is True
    assert second_run["notes"] == [
        f"{first_demo.text} was read as utf-16. If its letters look wrong, name its encoding with "
        "--encoding (encoding= in Python)."
    ]


def test_another_text_trains_anew_and_the_words_that_the_baseline_lacks_count_against_it(
    first_demo, second_run, tmp_path
):
    text = tmp_path / "other.txt"
    text.write_text(samples.story(seed=1, ending="as ever"), encoding="utf-8")

    summary = command.demo_summary(first_demo.output, "--text", text)

    assert summary["cached"] == []
    assert summary["classes"] != second_run["classes"]
    assert summary["baseline_perplexity"] == pytest.approx(
        served_perplexity(second_run, text, Bundle.load(summary["bundle"]).class_names), rel=1e-5
    )
    assert "All 2 thresholds were met" in summary["reason"]
    assert summary["blessed"] is True
    assert summary["pushed_model"] != second_run["pushed_model"]
