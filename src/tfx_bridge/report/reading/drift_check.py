"""`max_drift` as one of the verdict's checks."""

from collections.abc import Sequence
from typing import Any

from tfx_bridge.report import text
from tfx_bridge.storage.formats import DRIFT_KEY_PREFIX, Json


def is_of_drift(failure: Any) -> bool:
    return bool(failure.metric_key.name.startswith(DRIFT_KEY_PREFIX))


def drift_checks(models: Sequence[Json], validation: Any) -> list[Json]:
    """Returns one check for each feature that failed, or else one for them all."""
    failed = {
        (each.metric_key.model_name, each.metric_key.name.removeprefix(DRIFT_KEY_PREFIX))
        for of_slice in validation.metric_validations_per_slice
        for each in filter(is_of_drift, of_slice.failures)
    }
    gated = [(m, f) for m in models for f in m["features"] if f["limit"] is not None]
    gated.sort(key=lambda pair: pair[1]["limit"] - pair[1]["distance"] * pair[1]["drifted"])
    failures = [(m, f) for m, f in gated if (m["model"], f["feature"]) in failed]
    return [_check(*each, has_failed=bool(failures)) for each in failures or gated[:1]]


def _check(model: Json, feature: Json, *, has_failed: bool) -> Json:
    distance, limit = feature["distance"] * feature["drifted"], feature["limit"]
    whose = "baseline" if model["is_baseline"] else "model"
    title = f"drift of {feature['feature']} from the {whose}'s training data"
    outcome = {"slice": "Overall", "value": distance, "text": text.apart_from(distance, [limit])}
    return {
        "model": model["model"],
        "output": "",
        "metric": DRIFT_KEY_PREFIX + feature["feature"],
        "title": title if feature["drifted"] else "drift beyond sampling noise",
        "status": "failed" if has_failed else "passed",
        "rule": f"at most {text.bound(limit)}",
        "on_interval": False,
        "threshold": {"is_change": False, "upper": limit},
        "applies_to": [],
        "slices_checked": 1,
        "closest": None if has_failed else outcome,
        "failures": [outcome | {"short_by": distance - limit}] * has_failed,
    }
