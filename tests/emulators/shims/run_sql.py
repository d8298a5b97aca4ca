"""Run statements through a database's client: `run_sql.py VENDOR INPUT OUTPUT`.

INPUT is a JSON list of statements. OUTPUT gets the last statement's rows, as pickled dicts.
"""

import json
import os
import pickle
import sys
from pathlib import Path


def on_snowflake(statements):
    import snowflake.connector

    with snowflake.connector.connect(account="tests", user="tests", password="unused") as session:
        cursor = session.cursor(snowflake.connector.DictCursor)
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchall()


def on_bigquery(statements):
    from google.cloud import bigquery

    client = bigquery.Client()
    for statement in statements:
        rows = client.query(statement).result()
    return [dict(row) for row in rows]


def on_mysql(statements):
    import pymysql

    port = int(os.environ["MYSQL_TCP_PORT"])
    with pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True) as session:
        cursor = session.cursor(pymysql.cursors.DictCursor)
        for statement in statements:
            cursor.execute(statement)
        return list(cursor.fetchall())


vendor, source, destination = sys.argv[1:]
run = {"snowflake": on_snowflake, "bigquery": on_bigquery, "mysql": on_mysql}[vendor]
Path(destination).write_bytes(pickle.dumps(run(json.loads(Path(source).read_text()))))
