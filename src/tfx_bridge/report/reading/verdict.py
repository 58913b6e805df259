"""The verdict, and how each threshold fared.

What failed is taken from TFMA's `ValidationResult` and never worked out again. TFMA does not
record what passed, so that comes from the stored config.
"""

import dataclasses
import math
from typing import Any, NamedTuple

from tfx_bridge.report import text
from tfx_bridge.report.folder import strict
from tfx_bridge.report.reading.declared_thresholds import Rule, Scope, declared_thresholds
from tfx_bridge.report.reading.slices import Slices, name_of
from tfx_bridge.report.reading.tfma_values import Key, number_fields, optional, slice_of
from tfx_bridge.report.results import number_of
from tfx_bridge.storage.formats import Json


@dataclasses.dataclass
class _Check:
    key: Key
    rule: Rule
    scopes: list[Scope] = dataclasses.field(default_factory=list)
    failures: dict[str, Any] = dataclasses.field(default_factory=dict)


class _Reading(NamedTuple):
    """One slice's value. Distances over `scale` can be compared between metrics."""

    value: float
    bounds: list[float]
    scale: float

    @property
    def distance(self) -> float:
        if math.isnan(self.value):
            return math.inf
        return min((abs(self.value - bound) for bound in self.bounds), default=math.inf)


def read_verdict(validation: Any, eval_config: Any, slices: Slices, baseline: str | None) -> Json:
    if validation is None:
        reason = "The evaluation has no validation result, so nothing was blessed or refused."
        return {"blessed": None, "reason": reason, "checks": [], "missing_slices": []}
    missing = [
        Scope(spec).name for spec in (*validation.missing_slices, *validation.missing_cross_slices)
    ]
    described = [
        _describe(check, slices, baseline, validation.validation_ok)
        for check in _checks(validation, eval_config, slices, baseline)
    ]
    ranks = ("failed", "unchecked", "passed", "skipped")
    described.sort(key=lambda pair: (ranks.index(pair[0]["status"]), pair[1]))
    checks = [check for check, _ in described]
    # TFMA rubber-stamps a model that has no threshold to meet, but TFX does not bless it.
    is_stamp = validation.rubber_stamp and not validation.validation_details.slicing_details
    has_none = validation.missing_thresholds or (is_stamp and validation.validation_ok)
    blessed = None if has_none else validation.validation_ok
    is_empty = blessed is False and not slices.records
    reason = (
        "There are no metrics: no rows were evaluated."
        if is_empty
        else _reason(blessed, checks, missing)
    )
    return {"blessed": blessed, "reason": reason, "checks": checks, "missing_slices": missing}


def _checks(
    validation: Any, eval_config: Any, slices: Slices, baseline: str | None
) -> list[_Check]:
    checks: dict[tuple[Key, Rule], _Check] = {}
    unmatched: list[_Check] = []
    keys = [key for key in slices.keys if key.model != baseline]
    for declared in declared_thresholds(eval_config):
        matches = declared.keys_among(keys)
        if not matches and list(declared.spec.model_names) != [baseline]:
            unmatched.append(_Check(Key(declared.name), declared.rule, [declared.scope]))
        for key in matches:
            check = checks.setdefault((key, declared.rule), _Check(key, declared.rule))
            check.scopes.append(declared.scope)
    for failed_slice in validation.metric_validations_per_slice:
        for failure in failed_slice.failures:
            key = Key.of(failure.metric_key)
            for rule in Rule.all_in(failure.metric_threshold):
                check = checks.setdefault((key, rule), _Check(key, rule))
                check.failures[name_of(*slice_of(failed_slice))] = failure
    # Where TFMA failed a key that was not foreseen here, that key is the one the rule was on.
    unforeseen = {(check.key.name, check.rule) for check in checks.values() if not check.scopes}
    rules = {rule for _, rule in unforeseen}
    return [
        *(c for c in checks.values() if c.failures or (c.key.name, c.rule) not in unforeseen),
        *(check for check in unmatched if check.rule not in rules),
    ]


def _describe(
    check: _Check, slices: Slices, baseline: str | None, is_ok: bool
) -> tuple[Json, float]:
    """Returns a check's entry and, if it passed, by what share."""
    rule, readings = check.rule, _readings(check, slices, baseline)
    hidden = {record.name for record in slices.records if record.hidden}
    unread = _Reading(math.nan, rule.bounds(None), 1.0)

    def outcome(name: str, value: float | None) -> Json:
        if value is None:
            note = "hidden by min_slice_size" if name in hidden else "not computed"
            return {"slice": name, "text": note}
        shown = text.apart_from(value, readings.get(name, unread).bounds)
        sign = "+" if rule.is_change and value > 0 else ""
        return {"slice": name, **number_fields(value), "text": f"{sign}{shown}"}

    failures = [
        outcome(name, optional(check.failures[name].metric_value, "double_value"))
        for name in sorted(check.failures, key=lambda n: (-readings.get(n, unread).distance, n))
    ]
    closest, share = None, math.inf
    if readings and not failures:
        name, reading = min(readings.items(), key=lambda item: item[1].distance)
        closest, share = outcome(name, reading.value), reading.distance / reading.scale
    if failures:
        status = "failed"
    elif rule.is_change and baseline is None:
        status = "skipped"
    else:
        status = "passed" if readings or is_ok else "unchecked"
    entry = {
        **slices.key_fields(check.key),
        "status": status,
        "rule": str(rule),
        "threshold": strict({k: v for k, v in rule._asdict().items() if v is not None}),
        "applies_to": list(dict.fromkeys(scope.name for scope in check.scopes)),
        "slices_checked": len({*readings, *check.failures}),
        "closest": closest,
        "failures": failures,
    }
    return entry, share


def _readings(check: _Check, slices: Slices, baseline: str | None) -> dict[str, _Reading]:
    key, rule, readings = check.key, check.rule, {}
    for record in slices.records:
        value = number_of((record.changes if rule.is_change else record.values).get(key))
        if value is not None and any(
            s.covers(record.features, record.versus) for s in check.scopes
        ):
            old = number_of(record.values.get(key._replace(model=baseline or "")))
            bounds = rule.bounds(old)
            scale = abs(old or 0) if rule.is_change else max(map(abs, bounds), default=0)
            readings[record.name] = _Reading(value, bounds, scale or 1.0)
    return readings


def _reason(blessed: bool | None, checks: list[Json], missing: list[str]) -> str:
    applied = [check for check in checks if check["status"] != "skipped"]
    if blessed is None or (blessed and not applied):
        if checks and not applied:
            return "There is no baseline, and every threshold is on the change from one."
        return "The thresholds were met." if blessed else "The EvalConfig sets no thresholds."
    if blessed:
        count = "The threshold was" if len(applied) == 1 else f"All {len(applied)} thresholds were"
        if applied[0]["closest"] is None:
            return f"{count} met."
        lead = ":" if len(applied) == 1 else ". The closest:"
        return f"{count} met{lead} {_finding(applied[0], applied[0]['closest'])}."
    failed = [check for check in applied if check["failures"]]
    if failed:
        others = f" {text.plural(len(failed) - 1, 'other threshold')} failed too."
        return f"{_finding(failed[0], failed[0]['failures'][0])}.{others * (len(failed) > 1)}"
    found = {name for check in applied if check["slices_checked"] for name in check["applies_to"]}
    if absent := [name for name in missing if name not in found]:
        return f"A threshold is set for {text.name(absent[0])}, and there is no such slice."
    if missing:
        # TFMA looks for the slices of a cross-slice threshold among the plain ones.
        return f"Every threshold was met, but TFMA reports {text.name(missing[0])} as missing."
    return "TFMA refused the model, and recorded no threshold that failed."


def _finding(check: Json, outcome: Json) -> str:
    model = "" if check["model"] == "candidate" else check["model"]
    metric = text.name("/".join(filter(None, (model, check["output"], check["metric"]))))
    if "class_id" in check:
        metric += f" of class {check['class_id']}"
    where = "overall" if outcome["slice"] == "Overall" else f"on {text.name(outcome['slice'])}"
    if check["threshold"]["is_change"]:
        verb = "changed by" if "value" in outcome else "is"
        return f"{metric} {verb} {outcome['text']} {where}, and needs {check['rule']}"
    return f"{metric} is {outcome['text']} {where}, and must be {check['rule']}"
