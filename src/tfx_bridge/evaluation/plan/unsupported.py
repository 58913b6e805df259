"""What only the stock executor can do with no label transform, as far as the config shows it."""

from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.evaluation.binding import library_classes
from tfx_bridge.evaluation.job import Job, Unsupported

MODEL_TYPES = ("", tfma.TF_GENERIC, tfma.TF_KERAS)
# TFMA's metrics that read something other than one label and one output, by the ends of the names
# of their modules.
OTHER_INPUTS = {
    "object_detection_metrics": "boxes",
    "object_detection_confusion_matrix_metrics": "boxes",
    "object_detection_confusion_matrix_plot": "boxes",
    "semantic_segmentation_confusion_matrix_metrics": "encoded images",
    "set_match_confusion_matrix_metrics": "sets of classes",
    "attributions": "attributions",
    "stats": "any extract",
    "model_cosine_similarity": "two models' embeddings",
}


def check_supported(job: Job, config: Any) -> None:
    if job.custom_extractors:
        raise Unsupported("The module has custom_extractors, which may change labels and outputs.")
    for spec in config.model_specs if job.model else ():
        check_model_type(spec.model_type)
        for name in (name for name in spec.preprocessing_function_names if "@" in name):
            raise Unsupported(f"The preprocessing function {name!r} names its own inputs.")
    for metric in (metric for spec in config.metrics_specs for metric in spec.metrics):
        for base in library_classes.class_of(metric).__mro__:
            package, _, module = base.__module__.rpartition(".")
            if package == tfma.metrics.__name__ and module in OTHER_INPUTS:
                raise Unsupported(f"{metric.class_name} reads {OTHER_INPUTS[module]}.")


def check_model_type(model_type: str) -> None:
    if model_type not in MODEL_TYPES:
        raise Unsupported(f"The model's type is {model_type!r}.")
