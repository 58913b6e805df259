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
    label["has_unlabelled"] = any(map(bundle.num_unlabelled, bundle.splits))
    if not bundle.has_classes:
        return label
    ids, counts = bundle.occurring_classes()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    commonest = np.argsort(-counts.sum(axis=0), kind="stable")[:_CLASSES_SHOWN]
    names = bundle.label_transform.names_of(ids[commonest].tolist())
    classes = [
        (name, list(zip(counts[:, index].tolist(), shares[:, index].tolist(), strict=True)))
        for name, index in zip(names, commonest, strict=True)
    ]
    return label | {"classes": classes, "occurring": len(ids)}
