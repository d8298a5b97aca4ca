"""Give Google's libraries anonymous default credentials, so that they search for none."""

import os


def patch(auth):
    from google.auth.credentials import AnonymousCredentials

    auth.default = lambda *_, **__: (AnonymousCredentials(), os.environ["GOOGLE_CLOUD_PROJECT"])
