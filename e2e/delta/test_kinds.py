import os

import kinds
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder
from lake import Lake


@pytest.fixture
def tables(tmp_path):
    tables = kinds.Kinds(tmp_path / "daemon")
    yield tables
    tables.close()


def query(path, sql):
    return pa.table(QueryBuilder().register("t", DeltaTable(path)).execute(sql).read_all()).to_pylist()


def test_every_kind_is_read_also_after_optimize_and_vacuum(tables):
    tables.check(query)
    for name in kinds.KINDS:
        features = DeltaTable(tables.path(name)).protocol().reader_features
        assert features == (["deletionVectors"] if name.startswith("large") else None)
    assert pa.table(DeltaTable(tables.path("large")).scan()).num_rows == len(tables.rows["large"])
    assert DeltaTable(tables.path("small")).to_pyarrow_dataset().count_rows() == len(tables.rows["small"])

    for name in kinds.KINDS:
        table = DeltaTable(tables.path(name))
        table.optimize.compact()
        table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
        table.create_checkpoint()
    tables.check(query)
    tables.restart()
    tables.change()
    tables.check(query)


def test_files_that_another_engine_has_put_in_escaped_folders_can_be_removed(tables):
    for _ in range(2):
        for name in kinds.KINDS:
            DeltaTable(tables.path(name)).optimize.compact()
        tables.change()
        tables.check(query)


def test_verify_names_the_rows_that_another_engine_has_changed(tables):
    first, second = sorted(tables.rows["small"])[:2]
    DeltaTable(tables.path("small")).delete(f"id = {first}")
    DeltaTable(tables.path("small")).update(updates={"padding": "'other'"}, predicate=f"id = {second}")
    DeltaTable(tables.path("changes_hours")).delete("_ordinal = 599")
    result = tables.run("verify", check=False)
    assert result.returncode == 1
    assert sorted(result.stdout.splitlines()) == [
        "changes_hours: row 4/599 of table changes_hours is missing",
        f"small: row {first} of table small is missing",
        f"small: row {second} of table small has another value than the log gives",
    ]
    assert "not verified: small, changes_hours" in result.stderr


def test_records_from_before_their_table_was_registered_are_typed_by_a_reseed(lake):
    records = '{"id":1,"note":"early"}\n{"id":"not a number"}\n'
    lake.run("append", "--table", "events", input=records)
    lake.wait()
    lake.create("id:long,note:string")
    lake.add({"id": 2})
    lake.run("verify")
    lake.run("target", "reseed", "lake", "--yes")
    lake.wait()
    assert lake.sql("SELECT id, note, _value FROM t ORDER BY _index") == [
        {"id": 1, "note": "early", "_value": None},
        {"id": None, "note": None, "_value": '{"id":"not a number"}'},
        {"id": 2, "note": None, "_value": None},
    ]
    lake.run("verify")


def test_verify_does_not_blame_present_rows_from_before_their_table_was_registered(start):
    lake = start(rows="latest")
    lake.run("append", "--table", "events", input='{"id":1}')
    lake.wait()
    lake.create("id:long")
    result = lake.run("verify", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "could not check table events" in result.stderr
    lake.run("target", "reseed", "lake", "--yes")
    lake.run("verify")


def test_a_table_that_is_dropped_may_come_back_with_other_types(lake):
    lake.create("id:long,zip:long")
    lake.add({"id": 1, "zip": 8000})
    lake.run("table", "drop", "events", "--yes")
    lake.create("id:boolean,zip:string")
    lake.add({"id": True, "zip": "08000"})
    assert lake.rows() == [
        {"id_before_2": 1, "zip": "8000", "id": None},
        {"id_before_2": None, "zip": "08000", "id": True},
    ]
    lake.run("verify")


@pytest.mark.s3
def test_a_lake_with_deletion_vectors_goes_on_after_a_kill(tmp_path, place):
    path, url = place
    folder, mark, query = url.partition("?")
    lake = Lake(
        tmp_path / "daemon", f"{path}/default/events", folder + "/{schema}/{table}" + mark + query, rows="latest"
    )
    try:
        lake.create("id:long,text:string", "--key", "id")
        lake.add(*({"id": n, "text": os.urandom(4000).hex()} for n in range(1000)))
        for first in (0, 5):
            lake.add(*({"id": n, "text": "changed"} for n in range(first, first + 10)))
            lake.restart()
        assert lake.table().protocol().reader_features == ["deletionVectors"]
        assert lake.sql("SELECT count(*) AS n, count(nullif(text = 'changed', false)) AS changed FROM t") == [
            {"n": 1000, "changed": 15}
        ]
        lake.run("verify")
    finally:
        lake.client.close()
        lake.kill()
