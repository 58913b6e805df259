"""A bundle, for a notebook. `Bundle` calls this, and so is not imported here."""

from typing import Any

import numpy as np

from tfx_bridge.report.page.rendering import render

_CLASSES_SHOWN = 12


def bundle_html(bundle: Any) -> str:
    """Returns a bundle's splits, labels and checks as HTML. Only its manifest is read."""
    return render("notebook_bundle", bundle=bundle, labels=list(map(_label, bundle.by_output())))


def _label(bundle: Any) -> dict[str, Any]:
    label = {"bundle": bundle, "transform": bundle.label_transform, "classes": [], "occurring": 0}
    if not bundle.has_classes:
        return label
    counts = np.array([bundle.label_counts(split) for split in bundle.splits], np.int64, ndmin=2)
    totals, names = counts.sum(axis=0), bundle.class_names
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    occurring = int(np.count_nonzero(totals))
    commonest = np.argsort(-totals, kind="stable")[: min(occurring, _CLASSES_SHOWN)]
    classes = [
        (names[index], list(zip(counts[:, index].tolist(), shares[:, index].tolist(), strict=True)))
        for index in commonest
    ]
    return label | {"classes": classes, "occurring": occurring}
