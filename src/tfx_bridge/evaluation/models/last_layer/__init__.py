"""Runs a model up to its last layer, and reduces that layer's scores without ever holding them.

A `FlatFunction` opens a signature's graph, `proof` finds the layer in it, and `cutting` makes the
function that stops there. `tiles` and `on_device` then reduce a `Deferred` to a `Summary`.
"""
