"""The tap reads a connection string as libpq does. psycopg gives libpq's own reading."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tap_atlassian_datalake.copy import libpq

TEXT = st.text("a é@:/?&=%+,'\\#\n", min_size=1, max_size=6)


def as_the_driver_gets_it(connection_string):
    return conninfo_to_dict(libpq.uri(libpq.parse(connection_string)))


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://",
        "postgresql:///db?host=/var/run/postgresql",
        "postgresql://%2Fvar%2Frun/db",
        "postgresql://host/db?user=me@corp.example",
        "postgresql://me:p?a#s:s+&=@host:5433/my@db",
        "postgresql://me@[::1]:5433,other,third:1/db?target_session_attrs=any",
        "postgresql://:5433?ssl=true&",
        "postgresql://me:@host/?user=you&application_name=",
        "postgres://höst/d%C3%A9?options=-c%20a%3Db",
    ],
)
def test_uri_means_what_it_means_to_libpq(uri):
    assert as_the_driver_gets_it(uri) == conninfo_to_dict(uri)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.fixed_dictionaries({"user": TEXT, "password": TEXT, "dbname": TEXT}))
def test_any_value_survives_both_forms(parameters):
    assert as_the_driver_gets_it(make_conninfo(**parameters)) == parameters
    assert as_the_driver_gets_it(libpq.uri(parameters)) == parameters
