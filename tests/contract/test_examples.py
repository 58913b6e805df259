from tfx import v1 as tfx

from tfx_bridge.compat import examples as compat


def make_examples(uri, **custom_properties):
    artifact = tfx.types.standard_artifacts.Examples()
    artifact.uri, artifact.split_names = str(uri), '["train"]'
    for name, value in custom_properties.items():
        artifact.set_string_custom_property(name, value)
    return artifact


def test_formats_default_to_gzipped_examples_and_follow_the_properties(tmp_path):
    plain = make_examples(tmp_path)
    assert compat.get_payload_format_string(plain) == "FORMAT_TF_EXAMPLE"
    assert compat.get_file_format(plain) == "tfrecords_gzip"
    other = make_examples(tmp_path, payload_format="FORMAT_PARQUET", file_format="parquet")
    assert compat.get_payload_format_string(other) == "FORMAT_PARQUET"
    assert compat.get_file_format(other) == "parquet"


def test_sequence_examples_say_so(tmp_path):
    examples = make_examples(tmp_path, payload_format="FORMAT_TF_SEQUENCE_EXAMPLE")
    assert compat.get_payload_format_string(examples) == "FORMAT_TF_SEQUENCE_EXAMPLE"


def test_each_span_gives_one_pattern(tmp_path):
    spans = [
        make_examples(tmp_path / "a"),
        make_examples(tmp_path / "b", custom_split_pattern='{"train": "part-*"}'),
    ]
    assert compat.get_split_file_patterns(spans, "train") == [
        f"{tmp_path}/a/Split-train/*",
        f"{tmp_path}/b/part-*",
    ]
