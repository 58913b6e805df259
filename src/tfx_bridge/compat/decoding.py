"""tfx-bsl's coders of serialized examples. They stand alone so that Beam workers skip TFX."""

from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder, RecordBatchToExamplesEncoder
