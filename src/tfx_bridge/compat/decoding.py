"""tfx-bsl's decoder of serialized examples. It stands alone so that Beam workers skip TFX."""

from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder
