"""The tap's Hub definition, and a stand-in for the Hub's API."""

import contextlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.e2e.packages import REPOSITORY
from tests.e2e.project import TAP

HUB_FILE = REPOSITORY / "hub" / f"{TAP}.yml"


def hub_definition():
    return yaml.safe_load(HUB_FILE.read_text())


def hub_defaults():
    """The settings of a new install from the definition."""
    shown = (setting for setting in hub_definition()["settings"] if not setting.get("hidden"))
    return {setting["name"]: setting["value"] for setting in shown if "value" in setting}


@contextlib.contextmanager
def serving_hub(folder, definition):
    """List one extractor on loopback, and yield the root of the API."""
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        root = f"http://127.0.0.1:{server.server_port}"
        name, variant = definition["name"], definition["variant"]
        entry = {
            "logo_url": None,
            "default_variant": variant,
            "variants": {variant: {"ref": f"{root}/plugins/extractors/definition"}},
        }
        extractors = folder / "plugins" / "extractors"
        extractors.mkdir(parents=True)
        (extractors / "index").write_text(json.dumps({name: entry}))
        (extractors / "definition").write_text(json.dumps(definition))
        threading.Thread(target=server.serve_forever).start()
        try:
            yield root
        finally:
            server.shutdown()
