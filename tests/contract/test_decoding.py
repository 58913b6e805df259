from tests.training.support import serialize
from tfx_bridge.compat.decoding import ExamplesToRecordBatchDecoder


def test_records_decode_without_a_schema():
    records = [serialize({"ids": [1, 2], "word": ["a"]}), serialize({"ids": [3]})]
    batch = ExamplesToRecordBatchDecoder().DecodeBatch(records)
    assert batch.to_pydict() == {"ids": [[1, 2], [3]], "word": [[b"a"], None]}
