"""Where saved Keras models look for the metrics. Importing this registers them."""

from tfx_bridge.training.keras_metrics import LabelMetric, make_metrics
