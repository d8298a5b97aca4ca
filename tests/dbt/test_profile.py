"""The generated profile signs in as the loader does."""

import json

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.dbt import warehouses
from tests.dbt.running import cloud_dbt
from tests.support.process import run_tap_inline


def test_bigquery_takes_the_loaders_key_as_json(bigquery_emulator, once, share, tmp_path):
    share.add_table("things")
    run_tap_inline(share.config(), "--dbt", tmp_path).ok()
    warehouse = warehouses.in_bigquery(cloud_dbt(once) / "dbt", bigquery_emulator)
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )

    def query(private_key):
        # The emulator's client asks for no token, so only the reading of the key is tested.
        account = {"client_email": "a@example.com", "token_uri": "", "private_key": private_key}
        warehouse.env["TARGET_BIGQUERY_CREDENTIALS_JSON"] = json.dumps(account)
        return warehouse.dbt(tmp_path, "show", "--inline", "select '{{ target.method }}' as method")

    refused = query("s3cret")
    assert refused.exit_code
    assert "s3cret" not in refused.stdout + refused.stderr
    assert "service-account-json" in query(key.decode()).ok().stdout
