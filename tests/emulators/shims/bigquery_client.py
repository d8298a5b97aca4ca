"""Point google-cloud-bigquery at bqemulator's REST port, with no credentials."""

import os


def patch(bigquery):
    from google.auth.credentials import AnonymousCredentials

    original_init = bigquery.Client.__init__

    def init(self, project=None, credentials=None, *arguments, **options):
        endpoint = f"http://127.0.0.1:{os.environ['BQEMULATOR_PORT']}"
        options["client_options"] = {"api_endpoint": endpoint}
        project = project or os.environ["GOOGLE_CLOUD_PROJECT"]
        original_init(self, project, AnonymousCredentials(), *arguments, **options)

    bigquery.Client.__init__ = init
