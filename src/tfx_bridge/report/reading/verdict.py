"""The verdict, and how each threshold fared.

What failed is taken from TFMA's `ValidationResult` and never worked out again. That does not
record what passed, which comes from details.json, or for TFMA's own output from its config.
"""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple

from tfx_bridge.report import text
from tfx_bridge.report.folder import strict
from tfx_bridge.report.reading.declared_thresholds import (
    Rule,
    Scope,
    declared_thresholds,
    recorded_thresholds,
)
from tfx_bridge.report.reading.drift_check import drift_checks, is_of_drift
from tfx_bridge.report.reading.reason import reason_for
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


class _Margin(NamedTuple):
    """One slice's value. Margins over `scale` can be compared between metrics."""

    value: float
    interval: tuple[float, float] | None
    bounds: list[float]
    margin: float
    scale: float


def read_verdict(
    validation: Any, eval_config: Any, details: Json, slices: Slices, baseline: str | None
) -> Json:
    on_intervals = details.get("thresholds_on") == "interval"
    if validation is None:
        reason = "The evaluation has no validation result, so nothing was blessed or refused."
        return {"blessed": None, "reason": reason, "checks": [], "missing_slices": []}
    missing = [
        Scope(spec).name for spec in (*validation.missing_slices, *validation.missing_cross_slices)
    ]
    described = [
        _describe(check, slices, baseline, validation.validation_ok, on_intervals)
        for check in _checks(validation, eval_config, details, slices, baseline)
    ]
    described += [(each, math.inf) for each in drift_checks(details.get("drift", ()), validation)]
    ranks = ("failed", "unchecked", "passed", "skipped")
    described.sort(key=lambda pair: (ranks.index(pair[0]["status"]), pair[1]))
    checks = [check | _class_name(check, details["labels"]) for check, _ in described]
    # TFMA rubber-stamps a model that has no threshold to meet, but TFX does not bless it.
    is_stamp = validation.rubber_stamp and not validation.validation_details.slicing_details
    has_none = validation.missing_thresholds or (is_stamp and validation.validation_ok)
    blessed = None if has_none else validation.validation_ok
    is_empty = blessed is False and not slices.records
    reason = (
        "There are no metrics: no rows were evaluated."
        if is_empty
        else reason_for(blessed, checks, missing, details.get("near_values", ()))
    )
    return {"blessed": blessed, "reason": reason, "checks": checks, "missing_slices": missing}


def _class_name(check: Json, labels: list[Json]) -> Json:
    own = (label for label in labels if label["output"] in ("", check["output"]))
    names = next(own, {}).get("class_names") or {}
    name = names.get(str(check.get("class_id")))
    return {} if name is None else {"class_name": name}


def _checks(
    validation: Any, eval_config: Any, details: Json, slices: Slices, baseline: str | None
) -> list[_Check]:
    checks: dict[tuple[Key, Rule], _Check] = {}
    unmatched: list[_Check] = []
    keys = [key for key in slices.keys if key.model != baseline]
    for key, rule, scope in recorded_thresholds(details.get("thresholds", ())):
        checks.setdefault((key, rule), _Check(key, rule)).scopes.append(scope)
    for declared in () if "thresholds" in details else declared_thresholds(eval_config):
        matches = declared.keys_among(keys)
        if not matches and list(declared.spec.model_names) != [baseline]:
            unmatched.append(_Check(Key(declared.name), declared.rule, [declared.scope]))
        for key in matches:
            check = checks.setdefault((key, declared.rule), _Check(key, declared.rule))
            check.scopes.append(declared.scope)
    for failed_slice in validation.metric_validations_per_slice:
        for failure in itertools.filterfalse(is_of_drift, failed_slice.failures):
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
    check: _Check, slices: Slices, baseline: str | None, is_ok: bool, on_intervals: bool
) -> tuple[Json, float]:
    """Returns a check's entry, and by what share it passed. That is negative if it failed."""
    rule, margins = check.rule, _margins(check, slices, baseline, on_intervals)
    hidden = {record.name for record in slices.records if record.hidden}
    unread = _Margin(math.nan, None, rule.bounds(None), -math.inf, 1.0)

    def shown(value: float, held: _Margin) -> str:
        sign = "+" if rule.is_change and value > 0 else ""
        return sign + text.apart_from(value, held.bounds)

    def outcome(name: str, value: float | None) -> Json:
        if value is None:
            note = "hidden by min_slice_size" if name in hidden else "not computed"
            return {"slice": name, "text": note}
        held = margins.get(name, unread)
        fields = {"slice": name, **number_fields(value), "text": shown(value, held)}
        if name in check.failures and -math.inf < held.margin < 0:
            fields["short_by"] = -held.margin
        if math.isnan(value) and name in check.failures and check.failures[name].message:
            fields["why"] = check.failures[name].message
        elif held.interval:
            lower, upper = held.interval
            interval = f"{shown(lower, held)} to {shown(upper, held)}"
            fields |= {"lower": lower, "upper": upper, "interval": interval}
            fields |= {"within_noise": text.is_noise(lower, upper)} if rule.is_change else {}
        elif on_intervals and name in check.failures and check.failures[name].message:
            fields["interval"] = None
        return fields

    failures = [
        outcome(name, optional(check.failures[name].metric_value, "double_value"))
        for name in sorted(check.failures, key=lambda n: (margins.get(n, unread).margin, n))
    ]
    closest, share = None, math.inf
    if margins and not failures:
        name, held = min(margins.items(), key=lambda item: item[1].margin)
        closest, share = outcome(name, held.value), held.margin / held.scale
    if failures:
        worst = margins.get(failures[0]["slice"], unread)
        status, share = "failed", worst.margin / worst.scale
    elif rule.is_change and baseline is None:
        status = "skipped"
    else:
        status = "passed" if margins or is_ok else "unchecked"
    entry = {
        **slices.key_fields(check.key),
        "status": status,
        "rule": str(rule),
        "on_interval": on_intervals and any("interval" in (o or {}) for o in (*failures, closest)),
        "threshold": strict({k: v for k, v in rule._asdict().items() if v is not None}),
        "applies_to": list(dict.fromkeys(scope.name for scope in check.scopes)),
        "slices_checked": len({*margins, *check.failures}),
        "closest": closest,
        "failures": failures,
    }
    return entry, share


def _margins(
    check: _Check, slices: Slices, baseline: str | None, on_intervals: bool
) -> dict[str, _Margin]:
    key, rule, margins = check.key, check.rule, {}
    for record in slices.records:
        entry = (record.changes if rule.is_change else record.values).get(key, {})
        value = number_of(entry)
        if value is not None and any(
            s.covers(record.features, record.versus) for s in check.scopes
        ):
            old = number_of(record.values.get(key._replace(model=baseline or "")))
            bounds = rule.bounds(old)
            scale = abs(old or 0) if rule.is_change else max(map(abs, bounds), default=0)
            lower, upper = entry.get("lower"), entry.get("upper")
            interval = None if lower is None or upper is None else (lower, upper)
            ends = interval if interval and on_intervals else [value]
            margin = min(rule.margin(each, old) for each in ends)
            margins[record.name] = _Margin(value, interval, bounds, margin, scale or 1.0)
    return margins
