"""Serve ClickHouse's engine, chdb, over a minimal HTTP interface: `... PORT DATABASE`."""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlparse

from chdb.session import Session


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        options = dict(parse_qsl(urlparse(self.path).query))
        statement = self.rfile.read(int(self.headers["Content-Length"])).decode()
        output_format = options.get("default_format", "TabSeparatedWithNamesAndTypes")
        try:
            session.query(f"USE {options.get('database', 'default')}")
            status, body = 200, session.query(statement, output_format).bytes()
        except RuntimeError as error:
            status, body = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


port, database = sys.argv[1:]
session = Session("data")
session.query(f"CREATE DATABASE {database}")
HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
