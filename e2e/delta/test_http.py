"""Records over HTTP, with curl."""

import gzip
import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from rig import ROOT

GO_TEST = "Time:timestamp,Action:string not null,Package:string,Test:string,Elapsed:double,Output:string"


def test_the_output_of_go_test(lake):
    output = subprocess.run(["go", "test", "-json", "./span"], cwd=ROOT, capture_output=True, check=True).stdout
    events = [json.loads(line) for line in output.splitlines()]
    lake.create(GO_TEST, "--rescue")
    assert lake.post(output) == (200, {"index": 1, "records": len(events)})
    lake.wait()
    assert [row["Output"] for row in lake.rows()] == [event.get("Output") for event in events]
    counts = lake.sql('SELECT "Action" AS a, count("Time") AS n FROM t GROUP BY 1')
    assert {row["a"]: row["n"] for row in counts} == Counter(event["Action"] for event in events)


def test_a_retry_is_safe_and_any_other_reuse_is_refused(lake):
    lake.create("id:long")
    first, second = "?producer=web&number=1", "?producer=web&number=2"
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: lake.post([{"id": 1}], first), range(8)))
    assert sorted(answer.pop("retry", False) for _, answer in answers) == [False] + [True] * 7
    assert answers == [(200, {"index": 1, "records": 1})] * 8
    lake.restart()
    lake.wait()
    assert lake.post([{"id": 1}], first) == (200, {"index": 1, "records": 1, "retry": True})
    assert lake.post([{"id": 9}], first)[0] == 409
    assert lake.post([{"id": 9}], "?producer=web&number=3")[0] == 409
    assert lake.post([{"id": "bad"}], second)[0] == 400
    assert lake.post([{"id": 2}], second)[0] == 200
    status, answer = lake.post([{"id": 1}], first)
    assert (status, answer["error"]) == (409, 'producer "web" sent number 1 where 3 comes next')
    with lake.client.producer("web"):
        assert lake.post([{"id": 9}], "?producer=web&number=3")[0] == 409
    lake.wait()
    assert lake.rows() == [{"id": 1}, {"id": 2}]


def test_a_retry_with_an_idempotency_key_gives_one_row(start):
    lake = start(tables="events")
    lake.create("id:long")
    lake.run("table", "create", "others", "--columns", "id:long")
    key = ("", "-H", "Idempotency-Key: order-7")
    assert lake.post([{"id": "bad"}], *key)[0] == 400
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: lake.post([{"id": 1}], *key)[1], range(4)))
    assert sorted(answer.get("retry", False) for answer in answers) == [False, True, True, True]
    lake.restart()
    lake.wait()
    assert lake.post([{"id": 1}], *key) == (200, {"index": 1, "records": 1, "retry": True})
    assert lake.post([{"id": 2}], *key)[0] == 409
    assert lake.post([{"id": 2}], *key, table="others")[1]["index"] == 2
    lake.wait()
    assert lake.rows() == [{"id": 1}]


def test_a_refused_request_appends_nothing(lake):
    lake.create("id:long")
    good, huge = '{"id":1}\n', '{"id":1}\n' * (2 << 20)
    for status, cause, *request in [
        (400, 'line 3: field "id": expected long, not the string "x"', good + '\n{"id":"x"}'),
        (400, 'line 2: field "idd": the table has no such column', good + '{"idd":1}'),
        (400, "line 2: the JSON value is cut off", good + '{"id":'),
        (400, "line 1: a record must be a JSON object", "[1]"),
        (400, "both an Idempotency-Key and a producer", good, "?producer=a&number=1", "-H", "Idempotency-Key: k"),
        (400, "one Idempotency-Key", good, "", "-H", "Idempotency-Key: " + "k" * 256),
        (400, "it is not gzip", good, "", "-H", "Content-Encoding: gzip"),
        (400, "not a Parquet file", good, "", "-H", "Content-Type: application/vnd.apache.parquet"),
        (400, "no records", ""),
        (400, "both a producer's name and a number", good, "?producer=a"),
        (400, '"prodcer" is unknown', good, "?prodcer=a&number=1"),
        (400, "kept for sources", good, "?producer=source:a&number=1"),
        (413, "limit of 16 MiB", huge),
        (413, "limit of 16 MiB", huge, "", "-H", "Transfer-Encoding: chunked"),
        (413, "limit of 16 MiB", gzip.compress(b" " * (20 << 20)), "", "-H", "Content-Encoding: gzip"),
        (415, "not known", good, "", "-H", "Content-Encoding: compress"),
    ]:
        got, answer = lake.post(*request)
        assert got == status and cause in answer["error"], (got, answer)
    assert lake.post(good, table="other")[0] == 404

    saved = '\ufeff{"id":1}\r\n\r\n{"id":2}'
    for body in (saved.encode(), saved.encode("utf-16-le")):
        assert lake.post(body)[0] == 200
    assert lake.post(gzip.compress(saved.encode()), "", "-H", "Content-Encoding: gzip")[1]["index"] == 3
    lake.wait()
    assert lake.rows() == [{"id": 1}, {"id": 2}] * 3


def test_it_needs_the_right_append_and_takes_nothing_from_other_sites(start, monkeypatch):
    for name in ("app", "ops"):
        monkeypatch.setenv(name, name * 8)
    lake = start(more="tokens: [{name: app, env: app, rights: [append]}, {name: ops, env: ops, rights: [admin]}]")
    monkeypatch.setenv("LOGPLAYER_TOKEN", "ops" * 8)
    lake.create("id:long")
    app = ("-H", "Authorization: Bearer " + "app" * 8)
    assert lake.post([{"id": 1}])[0] == 401
    assert lake.post([{"id": 1}], "", "-H", "Authorization: Bearer " + "ops" * 8)[0] == 403
    assert lake.post([{"id": 1}], "", *app, "-H", "Sec-Fetch-Site: cross-site")[0] == 403
    assert lake.post([{"id": 1}], "", *app) == (200, {"index": 1, "records": 1})
