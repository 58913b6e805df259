"""The sentences that say why a model was blessed or not."""

from collections.abc import Sequence

from tfx_bridge.report import text
from tfx_bridge.storage.formats import Json


def reason_for(
    blessed: bool | None, checks: list[Json], missing: list[str], near_values: Sequence[Json]
) -> str:
    reason = _main_reason(blessed, checks, missing)
    for each in near_values[:1]:
        feature, value = text.name(each["feature"]), text.name(each["value"])
        nearest = ", ".join(map(text.name, each["nearest"]))
        reason += f" No row has {feature}={value}. The nearest values are: {nearest}."
    return reason


def _main_reason(blessed: bool | None, checks: list[Json], missing: list[str]) -> str:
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
        return f"{count} met{lead} {_finding(applied[0])}.{_on_noise(applied, applied[0])}"
    failed = [check for check in applied if check["failures"]]
    if failed:
        others = f" {text.plural(len(failed) - 1, 'other threshold')} failed too."
        why = f" {text.name(why, 300)}" if (why := _quoted(failed[0]).get("why")) else ""
        more = others * (len(failed) > 1) + _on_noise(applied, failed[0])
        return f"{_finding(failed[0])}.{why}{more}"
    found = {name for check in applied if check["slices_checked"] for name in check["applies_to"]}
    if absent := [name for name in missing if name not in found]:
        return f"A threshold is set for {text.name(absent[0])}, and there is no such slice."
    if missing:
        # TFMA looks for the slices of a cross-slice threshold among the plain ones.
        return f"Every threshold was met, but TFMA reports {text.name(missing[0])} as missing."
    return "TFMA refused the model, and recorded no threshold that failed."


def _finding(check: Json) -> str:
    outcome = _quoted(check)
    found = f"{outcome['text']} {_where(outcome)}"
    found += ", which is within noise" * outcome.get("within_noise", False)
    if "interval" in outcome:
        interval = outcome["interval"]
        found += f" (95% interval {interval})" if interval else ", with no interval"
    rule = check["rule"] + " over its whole interval" * check["on_interval"]
    if check["threshold"]["is_change"]:
        verb = "changed by" if "value" in outcome else "is"
        return f"{_metric(check)} {verb} {found}, and needs {rule}"
    return f"{_metric(check)} is {found}, and must be {rule}"


def _on_noise(checks: list[Json], quoted: Json) -> str:
    """Names a change that is within noise, if the threshold that was quoted is not on one."""
    for check in [quoted, *checks]:
        if (outcome := _quoted(check)).get("within_noise"):
            change = f"The change in {_metric(check)} {_where(outcome)}, {outcome['text']},"
            sentence = f" {change} is within noise (95% interval {outcome['interval']})."
            return "" if check is quoted else sentence
    return ""


def _quoted(check: Json) -> Json:
    return next(iter(check["failures"]), check["closest"] or {})


def _metric(check: Json) -> str:
    if "title" in check:
        return text.name(check["title"], 200)
    model = "" if check["model"] == "candidate" else check["model"]
    metric = text.name("/".join(filter(None, (model, check["output"], check["metric"]))))
    if "class_name" in check:
        return f"{metric} of {text.name(check['class_name'])}"
    return f"{metric} of class {check['class_id']}" if "class_id" in check else metric


def _where(outcome: Json) -> str:
    return "overall" if outcome["slice"] == "Overall" else f"on {text.name(outcome['slice'])}"
