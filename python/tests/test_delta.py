"""Records from Python, as another engine reads them from a Delta table."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

from deltalake import DeltaTable

from logplayer import Client


def rows(path):
    found = sorted(
        DeltaTable(path).to_pyarrow_table(engine="datafusion").to_pylist(),
        key=lambda row: (row["_index"], row["_ordinal"]),
    )
    return [{name: value for name, value in row.items() if not name.startswith("_")} for row in found]


def lake(path, table):
    return f'targets: [{{name: lake, url: "delta://{path}", tables: [{table}]}}]'


def test_protobuf_arrives_once_across_kills(start_daemon, tmp_path, shop):
    daemon = start_daemon(lake(tmp_path / "orders", "orders"))
    with Client(daemon.addr) as client, client.producer() as producer:
        client.create_table("orders", shop.Order)
        for first in range(0, 3000, 100):
            orders = [
                shop.Order(id=n, placed={"seconds": n}, lines=[{"product": "ü", "count": n}], fees={"post": n / 2})
                for n in range(first, first + 100)
            ]
            producer.append_records("orders", orders)
            if first % 1000 == 500:
                daemon.restart()
        client.wait(producer.flush())
    assert rows(tmp_path / "orders") == [
        {
            "id": n,
            "note": "",
            "placed": datetime.fromtimestamp(n, timezone.utc),
            "lines": [{"product": "ü", "count": n}],
            "fees": [("post", n / 2)],
            "state": "OPEN",
        }
        for n in range(3000)
    ]


def test_python_values_come_back_equal(start_daemon, tmp_path):
    values = {
        "long": -(2**63),
        "double": float("-inf"),
        "decimal(38,2)": Decimal("123456789012345678901234567890.12"),
        "binary": b"\xff\x00",
        "date": date(1969, 12, 31),
        "timestamp": datetime(2026, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=-7))),
        "timestamp_ntz": datetime(2026, 1, 2, 3, 4, 5),
        "array<struct<a:double>>": [{"a": 1e-7}, {"a": None}],
    }
    record = {f"c{i}": value for i, value in enumerate(values.values())}
    with Client(start_daemon(lake(tmp_path / "all", "all")).addr) as client, client.producer() as producer:
        client.create_table("all", dict(zip(record, values, strict=True)))
        producer.append_records("all", [record, {}])
        client.wait(producer.flush())
    assert rows(tmp_path / "all") == [record, dict.fromkeys(record)]
