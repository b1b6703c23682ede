"""spark.read: columns, ranges, options and security."""

import gzip
import importlib
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from pyspark.errors import PySparkException

from logplayer import TLS, InvalidError, OutOfRangeError, add, delete, put, truncate
from logplayer.spark import LogPlayerDataSource
from rig import ROOT

METADATA = ["_log", "_index", "_ordinal", "_time", "_table", "_op", "_key"]


def read(spark, log, schema=None, **options):
    return spark.read.load(format="logplayer", schema=schema, **{"addr": log.addr, "tables": "events"} | options)


def rows(frame):
    return [tuple(row) for row in frame.collect()]


def assert_same_as_delta(frame, log):
    log.client.wait(timeout=60)
    lake = DeltaTable(log.folder / "lake").to_pyarrow_table()
    got = frame.toArrow()
    assert sorted(got.column_names) == sorted(lake.column_names)
    assert got.to_pylist() == sorted(lake.to_pylist(), key=lambda row: (row["_index"], row["_ordinal"]))
    return got.drop_columns(METADATA).to_pylist()


LAKE = "targets: [{name: lake, url: 'delta://lake', commit_interval: 1ms}]"
FULL = {
    "b": ("boolean", True),
    "i8": ("byte", -128),
    "i16": ("short", -32768),
    "i32": ("integer", -(2**31)),
    "i64": ("long not null", 2**63 - 1),
    "f": ("float", 1.5),
    "d": ("double", -1e300),
    "price": ("decimal(38,4)", Decimal("-1234567890123456789012345678901234.5678")),
    "s": ("string", "Zürich 😀\x00"),
    "bin": ("binary", b"\x00\xff"),
    "day": ("date", date(1, 1, 1)),
    "at": ("timestamp", datetime(9999, 12, 31, 23, 59, 59, 999999, UTC)),
    "local": ("timestamp_ntz", datetime(1969, 12, 31, 23, 59, 59, 1)),
    "tags": ("array<array<string>>", [["a", None, ""], [], None]),
    "m": ("map<string,struct<x:long>>", {"k": {"x": 1}, "": None, "e": {"x": None}}),
    "who": ("struct<name:string not null,pos:struct<x:double>>", {"name": "", "pos": None}),
}


def test_every_type_arrives_as_in_a_delta_table(spark, start_log):
    log = start_log(LAKE)
    log.client.create_table("events", {name: kind for name, (kind, _) in FULL.items()}, rescue=True)
    empty = read(spark, log)
    assert (empty.columns, empty.count()) == ([*METADATA, *FULL, "_rescued"], 0)
    assert [field.dataType.typeName() for field in empty.schema][7:-1] == [
        *("boolean", "byte", "short", "integer", "long", "float", "double", "decimal", "string", "binary"),
        *("date", "timestamp", "timestamp_ntz", "array", "map", "struct"),
    ]

    full = {name: value for name, (_, value) in FULL.items()}
    log.add([full, {"i64": 0}] * 9, {"i64": 1, "b": False, "tags": [], "m": {}, "pet": "cat"})
    with log.client.producer() as producer:
        twice = '{"i64":2,"m":{"a":{"x":1},"b":null,"a":{"x":2}}}'
        producer.append(put("events", "k", twice), delete("events", "k"), truncate("events"))
    got = assert_same_as_delta(read(spark, log), log)
    assert got[16] == full | {"m": list(full["m"].items()), "_rescued": None}
    assert got[18]["_rescued"] == '{"pet":"cat"}'
    assert got[19]["m"] == [("b", None), ("a", {"x": 2})]
    assert got[20:] == [dict.fromkeys(got[0])] * 2


def test_protobuf_beside_json(spark, start_log, tmp_path, monkeypatch):
    proto = ROOT / "internal/row/record/testdata/all.proto"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{proto.parent}", f"--python_out={tmp_path}", proto.name]
    subprocess.run(protoc, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    pb = importlib.import_module("all_pb2")
    log = start_log(LAKE)
    log.client.create_table("events", pb.All)
    inner = pb.Inner(name="n", codes=[4000000000], labels={"a": "b"}, right=7)
    full = pb.All(u64=2**64 - 1, s32=-3, colour=pb.BLACK, maybe=0, inners=[inner, {}], packed=[-1, 2])
    full.by_number[5].leaf.bits.append(True)
    full.nothing.SetInParent()
    log.add([full, pb.All()], {"text": "JSON"}, full)
    got = assert_same_as_delta(read(spark, log, tasks=1), log)
    assert [(row["u64"], row["colour"]) for row in got[:3]] == [(2**64 - 1, "BLACK"), (0, "RED"), (None, None)]


def test_a_postgres_table(spark, log):
    log.kill()
    shutil.rmtree(log.data)
    shutil.copytree(ROOT / "e2e/testdata/stored/source-v1/data", log.data)
    for packed in log.data.glob("log/*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    log.start()
    item = read(spark, log, tables="public.item")
    assert item.dtypes[7:] == [("id", "int"), ("owner", "int"), ("price", "string"), ("_rescued", "string")]
    assert rows(item.select("_op", "_key", "id", "owner", "price")) == [
        ("truncate", None, None, None, None),
        ("put", "1", 1, 7, "1.50"),
        ("delete", "1", 1, None, None),
        ("put", "1", 1, 8, "1.50"),
    ]
    assert "gone" in read(spark, log, tables="public.old").columns  # which PostgreSQL has since dropped


def test_a_dataframe_keeps_the_range_of_its_first_action(spark, log):
    log.client.create_table("events", {"id": "long"})
    frame = read(spark, log)
    log.add({"id": 1})
    assert rows(frame.select("id")) == [(1,)]
    log.add({"id": 2})
    assert (frame.count(), rows(frame.select("id"))) == (1, [(1,)])
    assert rows(read(spark, log).select("id")) == [(1,), (2,)]


def test_tables_with_no_schema(spark, log):
    log.client.create_table("events", {"id": "long"})
    log.add({"id": 1})
    with log.client.producer() as producer:
        producer.append(put("notes", "k", "text"), add("counts", "k", -5), put("events", None, {"id": 2}))
        producer.append(put("blobs", None, b"\xff"))
    notes = read(spark, log, tables="notes, counts")
    assert notes.columns == [*METADATA, "_value"]
    assert rows(notes.drop("_time")) == [
        ("main", 2, 0, "notes", "put", "k", "text"),
        ("main", 2, 1, "counts", "add", "k", "-5"),
    ]
    assert abs(notes.toArrow()["_time"][0].as_py() - datetime.now(UTC)) < timedelta(minutes=5)
    mixed = read(spark, log, tables="*", last=2).select("id", "_value")
    assert rows(mixed) == [(1, None), (None, "text"), (None, "-5"), (2, None)]
    with pytest.raises(PySparkException, match=r'entry 3, record 1, of table "blobs".* not UTF-8'):
        read(spark, log, tables="*").collect()
    with pytest.raises(PySparkException, match=r'entry 2, record 1, of table "notes".* only the column _value'):
        read(spark, log, "id long", tables="*", last=2).collect()


def test_a_range_is_cut_into_tasks(spark, log):
    log.client.create_table("events", {"id": "long", "who": "struct<name:string,age:integer>"})
    log.add(*({"id": n, "who": {"name": "n", "age": n}} for n in range(1, 11)))
    frame = read(spark, log, "who struct<age:int>, id long, later string", first=3, last=8, tasks=3)
    assert rows(frame.selectExpr("spark_partition_id()", "id", "who.age", "later")) == [
        (task, n, n, None) for task, n in zip([0, 0, 1, 1, 2, 2], range(3, 9), strict=True)
    ]
    assert rows(read(spark, log, "id long", first=9, last=99)) == [(9,), (10,)]
    assert read(spark, log, first=5, last=2).count() == 0
    with pytest.raises(PySparkException, match="after index 11, which is past the log's end at 10"):
        read(spark, log, first=12).count()
    assert log.holds() == {}


def tasks_of(log, **options):
    """Does as Spark would, so that a test can act between two of a task's batches."""
    source = LogPlayerDataSource({"addr": log.addr, "tables": "events", "tasks": "1"} | options)
    reader = source.reader(source.schema())
    return reader, reader.partitions()


def test_a_task_goes_on_after_a_restart_of_the_daemon(log):
    log.client.create_table("events", {"id": "long", "note": "string"})
    notes = ["x" * (9 << 20 if n == 5000 else 8000) for n in range(10_000)]  # far more than gRPC reads ahead
    log.add(*([{"id": n, "note": notes[n]} for n in range(at, at + 500)] for at in range(0, len(notes), 500)))
    reader, [task] = tasks_of(log)
    batches = reader.read(task)
    first = next(batches)
    log.restart()
    log.add({"id": -1})
    got = pa.Table.from_batches([first, *batches])
    assert got["id"].to_pylist() == list(range(len(notes)))
    assert got["note"].to_pylist() == notes


def test_a_task_reads_no_other_history(log, tmp_path):
    log.add({"n": 1})
    log.kill()
    shutil.copytree(log.data, tmp_path / "backup")
    log.start()
    log.add({"n": 2})
    reader, [task] = tasks_of(log)
    log.kill()
    shutil.rmtree(log.data)
    shutil.move(tmp_path / "backup", log.data)
    log.start()
    log.add({"n": "another 2"})
    with pytest.raises(OutOfRangeError, match="entry 2 is from another timeline"):
        next(reader.read(task))


@pytest.mark.parametrize(
    ("way", "options", "message"),
    [
        ("reader", {"table": "t"}, "takes no option 'table'. Choose from: addr, tables"),
        ("reader", {"reader": "r"}, "spark.read takes no option 'reader'"),
        ("reader", {"first": "0"}, "expected earliest, latest or a whole number from 1"),
        ("reader", {"tasks": "-1"}, "the option tasks is '-1'"),
        ("reader", {"tls": "yes"}, "expected true or false"),
        ("reader", {"tables": "a,"}, "table"),
        ("reader", {"token": "short"}, "16 to 4096"),
        ("reader", {"token": "t" * 20, "token_file": "f"}, "not both"),
        ("streamReader", {}, "needs the option reader"),
        ("streamReader", {"reader": "r", "last": "5"}, "spark.readStream takes no option 'last'"),
        ("streamReader", {"reader": "r", "max_entries": "0"}, "a whole number from 1"),
    ],
)
def test_bad_options(way, options, message):
    with pytest.raises(InvalidError, match=message):
        getattr(LogPlayerDataSource(options), way)(None)


TOKEN, APP = "the-reader's-secret-0123", "the-producer's-secret-0123"


def test_tls_and_a_token_that_spark_shows_nowhere(spark, spark_folder, start_log, tmp_path):
    key, cert = tmp_path / "key", tmp_path / "cert"
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key, "-out", cert]
    names = ["-subj", "/CN=daemon", "-addext", "subjectAltName=DNS:daemon.test"]
    subprocess.run(["openssl", "req", "-x509", *new_key, *names], check=True, capture_output=True)
    (tmp_path / "reader").write_text(TOKEN + "\n")
    (tmp_path / "app").write_text(APP)
    tokens = "[{name: reader, file: ../reader, rights: [read]}, {name: app, file: ../app, rights: [append]}]"
    tls = TLS(ca=cert, cert=cert, key=key, server_name="daemon.test")
    log = start_log(f"tls: {{cert: {cert}, key: {key}, client_ca: {cert}}}\ntokens: {tokens}", tls=tls, token=APP)
    log.add({"n": 1})
    secure = {f"tls_{name}": value for name, value in vars(tls).items()}

    assert read(spark, log, token_file=tmp_path / "reader", **secure).count() == 1
    with pytest.raises(PySparkException, match="may need TLS") as plain:
        read(spark, log)
    with pytest.raises(PySparkException, match='needs the right read, and the token "app" has only append') as denied:
        read(spark, log, token=APP, **secure)

    frame = read(spark, log, token=TOKEN, **secure)
    assert frame.count() == 1
    stream = spark.readStream.load(format="logplayer", addr=log.addr, reader="job", token=TOKEN, **secure)
    query = stream.writeStream.trigger(availableNow=True).start(format="noop", checkpointLocation=tmp_path / "query")
    query.awaitTermination()
    assert [progress.numInputRows for progress in query.recentProgress] == [1]

    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    files = [*spark_folder.glob("eventlog*/events*"), *(tmp_path / "query").rglob("[0-9]")]
    plans = [each._jdf.queryExecution().toString() for each in (frame, stream)] + [query._jsq.explainInternal(True)]
    shown = "".join(
        [*(file.read_text() for file in files), *plans, str(query.recentProgress), f"{plain.value} {denied.value}"]
    )
    assert str(query.runId) in files[0].read_text() and "timeline" in shown
    assert "secret-0123" not in shown


def test_fields_of_any_name(spark, log):
    log.client.create_table("events", {"US Gross": "json", "_time": "long", "in": "struct<`a:``b`:long,c:long,C:long>"})
    log.add({"US Gross": [1], "_time": 2, "in": {"a:`b": 3, "c": 4, "C": 5}})
    [row] = read(spark, log).drop(*METADATA).collect()
    assert row.asDict(recursive=True) == {"US Gross": "[1]", "_time_2": 2, "in": {"a:`b": 3, "c": 4, "C_2": 5}}
