#!/bin/sh
# Passes its arguments to `meltano run`, once the state and the ledger have somewhere to stay.
# meltano.yml keeps both in output/, which is lost with the container.
set -eu

: "${MELTANO_STATE_BACKEND_URI:?set it to a place that outlives the container, such as s3://my-bucket/state}"
: "${TAP_ATLASSIAN_DATALAKE_LEDGER_PATH:?set it to a place that outlives the container, such as s3://my-bucket/ledger}"

exec meltano run "$@"
