"""Where saved Keras models look for the loss. Importing this registers it."""

from tfx_bridge.training.keras_loss import LabelLoss
