"""`--verify` and `check_copy` compare a PostgreSQL copy with the share as it is masked."""

import pyarrow as pa

from tests.copy.pipelines import PostgresPipeline, found, where
from tests.singer.runs import ARI
from tests.support.rows import row

ADDRESS = "ada@corp.example"
MASKS = {"*.*": "redact_emails", "*.email": "sha256", "things.age": "erase"}


def test_a_value_in_clear_is_a_difference_until_a_run_overwrites_it(share, postgres):
    columns = {"email": "string", "note": "string", "age": "long", "cc": pa.list_(pa.string())}
    content = {"email": ADDRESS, "note": f"Ask {ADDRESS}", "age": 36, "cc": [ADDRESS]}
    share.add_table("things", columns).add_file([row(n, **content) for n in range(3)])
    pipeline = PostgresPipeline(share, postgres)
    pipeline.settings |= {"check_copy": True, "target_load_method": "upsert"}
    pipeline.run()

    pipeline.settings["masks"] = MASKS
    assert found(pipeline.verify()) == {"different": 3}
    pipeline.run()
    assert not found(pipeline.verify())
    assert ADDRESS not in str(postgres.rows("atlassian", "things"))
    assert not pipeline.run().records()

    pipeline.execute(f"UPDATE things SET note = '{ADDRESS}' {where(1)}")
    assert found(pipeline.verify()) == {"different": 1}
    assert pipeline.run().records()
    assert not found(pipeline.verify())

    pipeline.settings["masks"] = MASKS | {f"things.{ARI}": "sha256"}
    pipeline.settings["emit_activate_version_messages"] = True
    pipeline.run()
    assert not found(pipeline.verify())
    assert [len(each[ARI]) for each in postgres.rows("atlassian", "things")] == [64] * 3
    assert not pipeline.run().records()
