"""Tables that another engine has made, or goes on working on."""

from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from logplayer import delete
from rig import logplayer, until

ONE = pa.table({"id": [1], "note": ["theirs"]})


@pytest.mark.s3
def test_it_appends_and_leaves_the_schema_alone(start, place):
    write_deltalake(place[0], ONE, name="events", description="theirs", configuration={"delta.appendOnly": "true"})
    lake = start()
    lake.run("append", "--table", "events", input='{"id":2}')  # with no schema, the table's own serves
    lake.create("id:long,note:string")
    lake.add({"id": 3, "note": "ours"})
    write_deltalake(lake.path, ONE, mode="append")
    assert lake.column("id", "ORDER BY id") == [1, 1, 2, 3]
    assert list(lake.types()) == ["id", "note"]

    with lake.client.producer() as producer:
        producer.append(delete("events", "3"))
    lake.wait()
    assert lake.column("_key", "WHERE _op = 'delete'") == ["3"]
    metadata = lake.table().metadata()
    assert (metadata.name, metadata.description) == ("events", "theirs")


def test_partitions_and_required_columns(start, place):
    at = datetime(2026, 1, 31, 9, 30, 0, 5, UTC)
    inner = pa.struct([pa.field("x", pa.int64(), nullable=False)])
    fields = [pa.field("id", pa.int64(), nullable=False, metadata={"comment": "kept"}), ("s", inner)]
    schema = pa.schema([*fields, ("city", pa.string()), ("day", pa.date32()), ("at", pa.timestamp("us", "UTC"))])
    cities = ["a b/c%20=d:é+#?", "Zürich", None]
    theirs = {"id": 0, "s": {"x": 0}, "city": cities[0], "day": date(2026, 1, 31), "at": at}
    write_deltalake(place[0], pa.Table.from_pylist([theirs], schema), partition_by=["city", "day", "at"])
    lake = start()
    lake.compact_at_once()
    lake.create("id:long,s:struct<x:long>,city:string,day:date,at:timestamp,more:long")
    with lake.client.producer() as producer:
        for n in range(1, 17):
            producer.append_records("events", [theirs | {"id": n, "city": city} for city in cities])
            lake.client.wait(producer.flush())
    until(lambda: len(lake.table().file_uris()) == 4)
    found = lake.table().to_pyarrow_table(filters=[("city", "=", cities[0])]).sort_by("id").to_pylist()
    assert found == [theirs | {"id": n, "more": None} for n in range(17)]
    assert len(lake.column("id", "WHERE city IS NULL AND day = '2026-01-31'")) == 16
    assert lake.table().schema().fields[0].metadata == {"comment": "kept"}

    assert lake.post([{"city": "x"}])[0] == 200
    assert 'rejected entry 17: record 1, of table "events": field "id": it is required' in lake.halt()


@pytest.mark.s3
def test_the_position_outlasts_another_engines_upkeep(start, place):
    short = {"delta.logRetentionDuration": "interval 0 seconds", "delta.checkpointInterval": "5"}
    write_deltalake(place[0], ONE, configuration=short)
    lake = start()
    lake.create("id:long,note:string")
    for round in range(3):
        for n in range(6):
            lake.add({"id": 2 + 6 * round + n})
        lake.kill()
        lake.table().optimize.compact()
        lake.table().vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
        lake.table().create_checkpoint()
        lake.table().cleanup_metadata()
        lake.start()
        lake.wait()
    assert lake.column("id", "ORDER BY id") == list(range(1, 20))


def test_its_checkpoints_keep_another_engines_files(start, place):
    odd = pa.table({"id": [1, 2, 3], "note": ["a b%", None, "gone"]})
    write_deltalake(place[0], odd, partition_by=["note"], configuration={"delta.checkpointInterval": "2"})
    DeltaTable(place[0]).delete("id = 3")
    DeltaTable(place[0]).create_checkpoint()
    lake = start()
    lake.create("id:long,note:string")
    for n in (4, 5):
        lake.add({"id": n, "note": "x"})
    log = Path(lake.path, "_delta_log")
    until(lambda: '"version":3' in (log / "_last_checkpoint").read_text())
    for old in log.glob("*[012].*"):
        old.unlink()
    assert lake.column("note", "ORDER BY id") == ["a b%", None, "x", "x"]
    (removed,) = lake.table().vacuum(retention_hours=0, enforce_retention_duration=False)
    assert "note=gone" in removed


@pytest.mark.parametrize(
    ("configuration", "cause"),
    [
        ({"delta.enableDeletionVectors": "true"}, "deletionVectors"),
        ({"delta.enableChangeDataFeed": "true"}, "change data feed"),
        ({"delta.setTransactionRetentionDuration": "interval 1 day"}, "would forget its position"),
    ],
)
def test_a_table_that_it_cannot_write_is_left_alone(start, place, configuration, cause):
    write_deltalake(place[0], ONE, configuration=configuration)
    lake = start()
    lake.run("append", "--table", "events", input='{"id":2}')
    assert cause in lake.halt()
    assert cause in logplayer("doctor", "--config", lake.folder / "config.yaml", check=False).stdout
    assert lake.table().version() == 0


def test_a_column_of_another_type_is_refused_by_table_create(start, place):
    write_deltalake(place[0], ONE)
    lake = start()
    refused = lake.run("table", "create", "events", "--columns", "id:string", check=False)
    assert refused.returncode == 1 and 'column "id" is long in the table, and cannot become string' in refused.stderr
    lake.run("table", "create", "events", "--infer", place[0])
    lake.add({"id": 2})
    assert lake.column("id", "ORDER BY id") == [1, 2]


def test_a_column_that_another_engine_gives_another_type_halts_the_target(start, place):
    write_deltalake(place[0], ONE.set_column(0, "id", [["1"]]))
    lake = start()
    lake.create("id:string")
    write_deltalake(lake.path, ONE, mode="overwrite", schema_mode="overwrite")
    assert lake.post([{"id": "2"}])[0] == 200
    assert 'column "id" is long in the table, and cannot become string' in lake.halt()
    assert "with the engine that made it" in lake.halt() and "skip" not in lake.halt()
    write_deltalake(lake.path, ONE.set_column(0, "id", [["1"]]), mode="overwrite", schema_mode="overwrite")
    until(lambda: lake.column("id", "ORDER BY id") == ["1", "2"])


def test_an_optimize_from_an_older_snapshot_wins(lake):
    lake.create("id:long")
    for n in range(10):
        lake.add({"id": n})
    older = lake.table()
    for n in range(10, 60):
        lake.add({"id": n})
    assert older.optimize.compact()["numFilesRemoved"] == 10
    lake.add({"id": 60})
    assert lake.column("id", "ORDER BY id") == list(range(61))


def test_a_reseed_takes_only_rows_that_logplayer_wrote(lake):
    def reseed():
        return lake.run("target", "reseed", "lake", "--yes", check=False)

    lake.create("id:long,note:string")
    lake.add({"id": 2})
    lake.add({"id": 3})
    lake.table().optimize.compact()
    assert reseed().returncode == 0
    lake.wait()

    write_deltalake(lake.path, ONE, mode="append", schema_mode="merge")
    for _ in ("in a file of its own", "merged with ours"):
        assert "rows that LogPlayer did not write" in reseed().stderr
        assert lake.column("id", "ORDER BY id") == [1, 2, 3]
        lake.table().optimize.compact()
    lake.table().delete()
    assert reseed().returncode == 0
    lake.wait()
    assert lake.column("id", "ORDER BY id") == [2, 3]


def test_a_reseed_leaves_another_logs_rows(start):
    east, west = start(log="east"), start(log="west")
    for n, lake in enumerate((east, west)):
        lake.create("id:long")
        lake.add({"id": n})
    assert '["west"] feed the table too' in east.run("target", "reseed", "lake", "--yes", check=False).stderr
    assert east.column("id", "ORDER BY id") == [0, 1]
