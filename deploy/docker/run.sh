#!/bin/sh
# Passes its arguments to `meltano run`, once the state has somewhere to stay.
set -eu

# Meltano's own database is otherwise a file, which is lost with the container.
if [ "${MELTANO_STATE_BACKEND_URI:-systemdb}" = systemdb ]; then
  : "${MELTANO_DATABASE_URI:?set it to a postgresql+psycopg:// URL, or set MELTANO_STATE_BACKEND_URI to a bucket, so that the state outlives the container}"
fi

exec meltano run "$@"
