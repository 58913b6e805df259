"""Compiled pipelines import `run_task` from here."""

from tfx_bridge.deploy.kubeflow.task import run_task as run_task
