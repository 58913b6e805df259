"""Transform's module: from a passage of text to input ids and label ids."""

from collections.abc import Mapping

import tensorflow as tf
import tensorflow_transform as tft

from tfx_bridge import LabelTransform
from tfx_bridge.pipelines.language_model import tokens

LABELS = LabelTransform(
    key="label_ids",
    vocabulary="words",
    id_offset=tokens.FIRST_WORD_ID,
    num_oov_buckets=tokens.OOV_BUCKETS,
    ignore_id=tokens.PADDING_ID,
    from_logits=True,
)


def preprocessing_fn(inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Each label is a token's id. Its input is the id before it, or the start id."""
    text = tf.strings.lower(tf.reshape(inputs["text"], [-1]), encoding="utf-8")
    words = tf.strings.split(tf.strings.regex_replace(text, tokens.TOKEN_PATTERN, r" \0 "))
    ids = tokens.FIRST_WORD_ID + tft.compute_and_apply_vocabulary(
        words,
        top_k=tokens.MAX_WORDS,
        frequency_threshold=tokens.MIN_WORD_COUNT,
        num_oov_buckets=tokens.OOV_BUCKETS,
        vocab_filename=LABELS.vocabulary,
    )
    label_ids = ids.to_tensor(tokens.PADDING_ID, shape=[None, tokens.SEQUENCE_LENGTH])
    input_ids = tf.pad(label_ids[:, :-1], [[0, 0], [1, 0]], constant_values=tokens.START_ID)
    return {"input_ids": input_ids, LABELS.key: label_ids}
