# One image for Vertex AI tasks, Kubeflow tasks and Beam workers, and a variant for Dataflow's workers.
# See docs/deploy/image.md.

# Only Beam's worker launcher comes from here. The tag is the lock file's version of Beam.
FROM apache/beam_python3.13_sdk:2.78.0 AS beam

# TFX 1.21's wheels need glibc 2.39. Debian 13 has 2.41, and Python 3.13.
FROM debian:13-slim AS base

# Debian's archive drops a version when it is fixed, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

# KFP keeps its copies of artifacts in these folders.
RUN useradd --create-home --uid 1000 tfx \
    && install --directory --owner tfx --group tfx /gcs /minio /s3

COPY --from=beam /opt/apache/beam /opt/apache/beam

ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/sbin:/usr/bin
# Otherwise Beam's launcher makes a venv of its own, which cannot see this one.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

COPY . /tmp/source
# One layer, so that the compiler (pyfarmhash has no wheel) and uv (pip takes many minutes to
# resolve TFX) leave nothing behind. The user owns the venv: Beam workers install packages there.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ python3-dev \
    && python3 -m venv /opt/venv \
    && pip install --no-cache-dir uv==0.13.15 \
    && uv pip install --no-cache --compile-bytecode --python /opt/venv/bin/python \
        --constraint /tmp/source/constraints/tfx-1.21.txt "/tmp/source[tfx,kfp,onnx]" \
    && pip uninstall --yes uv \
    && apt-get purge --yes --auto-remove g++ python3-dev \
    && rm -rf /var/lib/apt/lists/* /tmp/source \
    && chown --recursive tfx:tfx /opt/venv

# Beam's runners rely on the entrypoint. Vertex and KFP replace it with each task's command.
ENTRYPOINT ["/opt/apache/beam/boot"]

# It stays root, as Beam's own image does. The launcher writes under /var/opt/google, which Dataflow
# is reported to mount for root alone.
FROM base AS dataflow
WORKDIR /root

# The default target.
FROM base AS tasks
USER 1000
WORKDIR /home/tfx
