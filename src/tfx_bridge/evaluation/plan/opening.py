"""Opens the files of the candidate or the baseline, in the way that the job and its spec ask."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge import storage
from tfx_bridge.compat import models as compat
from tfx_bridge.evaluation.graphs.custom_ops import explaining_custom_ops
from tfx_bridge.evaluation.graphs.per_process import PerProcess
from tfx_bridge.evaluation.graphs.signature import SavedModel, Signature
from tfx_bridge.evaluation.job import Job, ModelFiles, Unsupported
from tfx_bridge.evaluation.models import onnx_file
from tfx_bridge.evaluation.models.predictors import Predictor, predictor_of
from tfx_bridge.evaluation.plan import unsupported


@dataclasses.dataclass(frozen=True)
class OpenedModel:
    """With no `files`, its predictions are features. Else it is `saved`, or a `predictor`.

    TFMA's extractors run any other.

    Attributes:
        shared: TFMA's `EvalSharedModel`, where a hook, Keras 2 or the extractors call for one.
        compiled: The metrics that a Keras 2 model brings along.
    """

    spec: Any
    files: ModelFiles | None = None
    saved: SavedModel | None = None
    preprocessors: Sequence[Signature] = ()
    shared: Any = None
    compiled: compat.Compiled | None = None
    predictor: Callable[[], Predictor] | None = None

    @property
    def path(self) -> str | None:
        if self.files is None:
            return None
        return self.shared.model_path if self.shared else self.files.path

    @property
    def is_extracted(self) -> bool:
        return self.files is not None and not (self.saved or self.predictor)


def open_model(job: Job, config: Any, spec: Any) -> OpenedModel:
    if (files := job.files_of(spec)) is None:
        return OpenedModel(spec)
    loaded = PerProcess(functools.partial(_Loaded, files))
    has_hooks = job.custom_extractors or job.custom_eval_shared_model
    if not has_hooks and loaded.get().predictor:
        return OpenedModel(spec, files, predictor=functools.partial(_predictor_in, loaded))
    is_keras_2 = not job.labels and storage.exists(
        storage.join(files.path, compat.KERAS_2_METADATA)
    )
    is_extracted = bool(job.custom_extractors) or spec.model_type not in unsupported.MODEL_TYPES
    names, shared = list(spec.preprocessing_function_names), None
    if job.custom_eval_shared_model or is_keras_2 or is_extracted:
        shared = (job.custom_eval_shared_model or tfma.default_eval_shared_model)(
            eval_saved_model_path=files.path,
            model_name=spec.name,
            eval_config=config,
            add_metrics_callbacks=None,
        )
        if not job.labels:
            unsupported.check_model_type(shared.model_type)
        is_extracted |= shared.model_type not in unsupported.MODEL_TYPES
    if is_extracted:
        preprocessors = [
            SavedModel(files.path, job.options.input_features).signature(n) for n in names
        ]
        return OpenedModel(spec, files, None, preprocessors, shared)

    path, load = (
        (shared.model_path, shared.model_loader.construct_fn) if shared else (files.path, None)
    )
    if not shared and loaded.get().saved is not None:
        load = functools.partial(_saved_model_in, loaded)
    layers = [*(names or compat.DEFAULT_PREPROCESSING), *filter(None, [spec.signature_name])]
    saved = SavedModel(path, job.options.input_features, load, layers)
    if job.labels:
        return OpenedModel(spec, files, saved, list(map(saved.signature, names)), shared)
    for name in (name for name in layers if is_keras_2 and name not in saved.functions):
        if hasattr(saved.loaded, name):
            raise Unsupported(f"The Keras layer {name!r} takes sparse or ragged tensors.")
    names = names or [name for name in compat.DEFAULT_PREPROCESSING if name in saved.functions]
    compiled = _compiled(shared, spec.name, config)
    return OpenedModel(spec, files, saved, list(map(saved.signature, names)), shared, compiled)


class _Loaded:
    """What the user's loader or an ONNX file gives. Both are None for a plain SavedModel."""

    def __init__(self, files: ModelFiles) -> None:
        with explaining_custom_ops():
            model = files.load() if files.load else None
        if model is None and (path := onnx_file.onnx_file_in(files.path)):
            model = onnx_file.load_session(path)
        self.saved = model if hasattr(model, "signatures") else None
        self.predictor: Predictor | None = None
        if model is not None and self.saved is None:
            is_onnx = onnx_file.is_session(model)
            self.predictor = onnx_file.Onnx(model) if is_onnx else predictor_of(model)


def _predictor_in(loaded: PerProcess) -> Any:
    return loaded.get().predictor


def _saved_model_in(loaded: PerProcess) -> Any:
    return loaded.get().saved


def _compiled(shared: Any, name: str, config: Any) -> compat.Compiled | None:
    options = config.options
    if options.HasField("include_default_metrics") and not options.include_default_metrics.value:
        return None
    if not (shared and shared.include_default_metrics and shared.model_type == tfma.TF_KERAS):
        return None
    compiled = compat.compiled_metrics(shared, name, config)
    if compiled and compiled.load is None:
        raise Unsupported("The Keras model has metrics that only Model.evaluate computes.")
    return compiled
