# This repository's Meltano project, with the tap and both PostgreSQL loaders installed.
# docs/guides/deploying.md shows how to run it.
FROM python:3.12.12-slim-bookworm

WORKDIR /project
ENV PATH=/project/.venv/bin:$PATH \
    MELTANO_ENVIRONMENT=production \
    MELTANO_PROJECT_READONLY=true \
    MELTANO_AUTO_INSTALL=false

# These apply only to this build, so an image that extends this one is not bound by the pins.
ARG UV_CONSTRAINT=/project/deploy/docker/constraints.txt
ARG UV_COMPILE_BYTECODE=true
ARG UV_NO_CACHE=true

COPY deploy/docker/constraints.txt deploy/docker/constraints.txt
RUN pip install --no-cache-dir --constraint "$UV_CONSTRAINT" uv \
    && uv venv .venv \
    && uv pip install 'meltano[postgres,s3]'

# .dockerignore lists what is copied.
COPY . .
# The code stays root's. The job's user can write only to `output` and to the top of `.meltano`.
RUN meltano install tap-atlassian-datalake target-postgres target-postgres-arrow \
    && uv pip install --python .meltano/extractors/tap-atlassian-datalake/venv --editable '.[s3]' \
    && rm -rf .meltano/run .meltano/meltano.db* output \
    && mkdir output \
    && chmod 1777 .meltano output

# Debian's `nobody`, by number so that Kubernetes can check `runAsNonRoot`.
USER 65534:65534
# Meltano keeps its logs under the home folder.
ENV HOME=/project/output
# meltano.yml keeps the state and the ledger in output/, which is lost with the container.
ENV MELTANO_STATE_BACKEND_URI=systemdb \
    TAP_ATLASSIAN_DATALAKE_LEDGER_PATH=postgresql://
CMD ["sh", "deploy/docker/run.sh", "tap-atlassian-datalake", "target-postgres"]
