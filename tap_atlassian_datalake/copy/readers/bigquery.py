"""Reads a copy that target-bigquery loaded with `denormalized` on, with Google's own client."""

import json
import os
from collections.abc import Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager, suppress
from typing import Any

import google.auth
import pyarrow as pa
from google.api_core.exceptions import GoogleAPIError, NotFound
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery, bigquery_storage
from google.oauth2.service_account import Credentials

from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.database import Batches, Column, Database, query_seconds
from tap_atlassian_datalake.errors import SettingsError, TableError, excerpt

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
# The API still gives some types their names from legacy SQL.
_SQL_TYPES = {"BOOLEAN": "BOOL", "FLOAT": "FLOAT64", "INTEGER": "INT64", "RECORD": "STRUCT"}
_NESTED = {"ARRAY", "JSON", "STRUCT"}
_FAILURES = (GoogleAPIError, GoogleAuthError, pa.ArrowException, OSError)


class BigQuery(Database):
    """One dataset. Large results are streamed by the Storage Read API."""

    loader = loaders.BIGQUERY
    _parameter_rows = "UNNEST(JSON_QUERY_ARRAY(@keys)) AS parts"

    def __init__(self, given: Mapping[str, str], dataset: str, timeout_seconds: float) -> None:
        """Connect with any `project` and `credentials_path`, or else with the loader's."""
        self.schema = dataset
        # Left alone, the client retries a host that is down for ten minutes.
        self._retry = bigquery.DEFAULT_RETRY.with_timeout(timeout_seconds)
        self._timeout = timeout_seconds
        try:
            credentials, default_project = _credentials(given.get("credentials_path"))
            project = given.get("project") or _loader_setting("project") or default_project
            self._client = bigquery.Client(project, credentials)
            self._storage = bigquery_storage.BigQueryReadClient(credentials=credentials)
            self._dataset = bigquery.DatasetReference(self._client.project, dataset)
            # The first request proves the login. A missing dataset is a copy with no tables.
            with suppress(NotFound):
                self._client.get_dataset(self._dataset, self._retry, self._timeout)
        except (*_FAILURES, ValueError) as error:
            raise SettingsError(
                f"cannot connect to the copy's database ({excerpt(str(error))}). Check `copy_url`, "
                "the TARGET_BIGQUERY_* variables or GOOGLE_APPLICATION_CREDENTIALS."
            ) from None
        self.address = f"bigquery://{self._client.project}"

    def columns(self, table: str) -> Mapping[str, str]:
        """Give each column's SQL type by its name in lower case. This runs no billed query."""
        with _reading(), suppress(NotFound):
            found = self._client.get_table(self._dataset.table(table), self._retry, self._timeout)
            return {field.name.lower(): _sql_type(field) for field in found.schema}
        return {}

    def close(self) -> None:
        """Close both clients' connections."""
        self._storage.transport.close()
        self._client.close()

    def _query(self, sql: str, parameter: str | None = None) -> Batches:
        seconds = query_seconds(self._timeout, is_lookup=parameter is not None)
        job = bigquery.QueryJobConfig(job_timeout_ms=seconds * 1000)
        if parameter is not None:
            job.query_parameters = [bigquery.ScalarQueryParameter("keys", "STRING", parameter)]
        with _reading():
            rows = self._client.query_and_wait(
                sql,
                job_config=job,
                api_timeout=self._timeout,
                wait_timeout=seconds,
                retry=self._retry,
                job_retry=bigquery.retry.DEFAULT_JOB_RETRY.with_timeout(self._timeout),
            )
            # One stream and one waiting page bound the memory that a result takes.
            yield from rows.to_arrow_iterable(self._storage, max_queue_size=1, max_stream_count=1)

    def _source(self, table: str) -> str:
        return self._quote(self._client.project, self.schema, table)

    def _key_part(self, position: int, column: Column) -> str:
        return f"SAFE_CAST(JSON_VALUE(parts, '$[{position}]') AS {column.sql_type})"

    def _readable(self, column: Column) -> str:
        name = self._quote(column.name)
        return f"TO_JSON_STRING({name})" if column.sql_type in _NESTED else name


def _sql_type(field: Any) -> str:
    return (
        "ARRAY" if field.mode == "REPEATED" else _SQL_TYPES.get(field.field_type, field.field_type)
    )


def _credentials(path: str | None) -> tuple[Any, str | None]:
    """Give a service account's credentials, or else Google's default ones, with their project."""
    if path := path or _loader_setting("credentials_path"):
        account = Credentials.from_service_account_file(path, scopes=_SCOPES)
    elif text := _loader_setting("credentials_json"):
        account = Credentials.from_service_account_info(json.loads(text), scopes=_SCOPES)
    else:
        credentials, project = google.auth.default(_SCOPES)
        return credentials, project
    return account, account.project_id


def _loader_setting(name: str) -> str:
    return os.environ.get(f"TARGET_BIGQUERY_{name.upper()}", "")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except futures.TimeoutError:
        raise TableError(
            "cannot read the copy (the query did not finish in time). Try again when the project "
            "has free slots."
        ) from None
    except _FAILURES as error:
        raise TableError(
            f"cannot read the copy ({excerpt(str(error))}). Check that the account has the roles "
            "Data Viewer, Job User and Read Session User, and try again."
        ) from None
