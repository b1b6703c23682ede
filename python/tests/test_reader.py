import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest

import logplayer
from logplayer import Client, InvalidError, OutOfRangeError, Position, put, truncate
from rig import until


def fill(client, count, value=b"1"):
    with client.producer() as producer:
        for _ in range(count):
            producer.append(put("t", None, value))


def indexes(entries):
    return [entry.index for entry in entries]


def test_ranges(client):
    assert indexes(client.read()) == []
    began = time.time_ns()
    fill(client, 5)
    entries = list(client.read())
    assert indexes(entries) == [1, 2, 3, 4, 5]
    assert began <= entries[0].time_ns <= time.time_ns()
    assert abs(datetime.now(timezone.utc) - entries[0].time).total_seconds() < 60
    assert indexes(client.read(first=2, last=3)) == [2, 3]
    assert indexes(client.read(first=5, last=99)) == [5]
    assert indexes(client.read(last=2, follow=True)) == [1, 2]
    assert indexes(client.read(after=entries[2].position)) == [4, 5]
    assert indexes(client.read(after=Position())) == [1, 2, 3, 4, 5]
    for nothing in ({"first": 6}, {"first": 99}, {"first": 4, "last": 2}, {"last": 0}, {"after": entries[4].position}):
        assert indexes(client.read(**nothing)) == []

    ahead, present = client.read(first=7, last=8, follow=True), client.read(first=5)
    fill(client, 5)
    assert (indexes(ahead), indexes(present)) == ([7, 8], [5])


def test_selectors(client):
    with client.producer() as producer:
        producer.append(put("users", "alice", "1"), put("users", "carol", "2"))  # partitions 1 and 0 of 2
        producer.append(put("orders", "alice", "3"))
        producer.append(truncate("user_notes"))

    def read(**selector):
        return [(entry.index, m.ordinal) for entry in client.read(**selector) for m in entry.mutations]

    assert read(tables="user*") == [(1, 0), (1, 1), (3, 0)]
    assert read(tables=["orders", "nothing"]) == [(2, 0)]
    assert read(partition=(0, 2)) == [(1, 1), (3, 0)]
    assert read(tables="users", partition=(1, 2)) == [(1, 0)]
    assert read(tables="nothing", last=3, follow=True) == []
    assert read(tables="user*", after=next(client.read(tables="user*")).position) == [(3, 0)]


def test_bad_arguments_fail_at_the_call(client):
    for bad in (
        {"first": -1},
        {"partition": (2, 2)},
        {"tables": [""]},
        {"after": 3},
        {"first": 1, "after": Position()},
    ):
        with pytest.raises(InvalidError):
            client.read(**bad)


@pytest.mark.parametrize("new_entries", [0, 5])
def test_another_history_is_an_error(daemon, client, tmp_path, new_entries):
    fill(client, 1)
    daemon.kill()
    shutil.copytree(daemon.data, tmp_path / "copy")
    daemon.start()
    fill(client, 2)
    entries = client.read(follow=True)
    position = [next(entries) for _ in range(3)][-1].position

    daemon.kill()
    shutil.rmtree(daemon.data)
    shutil.copytree(tmp_path / "copy", daemon.data)
    daemon.start()
    fill(client, new_entries)
    with pytest.raises(OutOfRangeError):
        next(entries)
    with pytest.raises(OutOfRangeError):
        list(client.read(after=position))


def test_holds_and_trimming(start_daemon):
    daemon = start_daemon("log: {max_bytes: 1MiB}")
    with Client(daemon.addr) as client:
        fill(client, 1)
        position = next(client.read()).position
        client.hold("reader", 1)
        with pytest.raises(OutOfRangeError, match="past the log's end at 1"):
            client.hold("reader", 2)

        with client.producer() as producer:
            with pytest.raises(logplayer.DeadlineError):  # the hold makes appends wait
                for _ in range(30):
                    producer.append(put("t", None, bytes(100_000)))
                producer.flush(timeout=0.3)
            assert next(client.read(after=position)).index == 2
            client.release("reader")

        assert next(client.read()).index > 2
        for start in ({"first": 2}, {"after": position}, {"after": Position()}):
            with pytest.raises(OutOfRangeError):
                next(client.read(**start))
        with pytest.raises(OutOfRangeError, match="entry 2 is trimmed"):
            client.hold("reader", 1)


def test_wait_goes_on_across_a_restart(start_daemon):
    daemon = start_daemon('targets: [{name: kv, url: "bolt://./kv"}]')
    with ThreadPoolExecutor() as threads, Client(daemon.addr) as client:
        fill(client, 2)
        assert client.wait() == 2
        with pytest.raises(logplayer.NotFoundError, match="missing"):
            client.wait(1, "missing")
        daemon.run("target", "pause", "kv")
        fill(client, 1)
        waiting = threads.submit(client.wait, 3, ["kv"], timeout=float("inf"))
        with pytest.raises(logplayer.DeadlineError):
            client.wait(3, timeout=0.1)
        daemon.restart()
        daemon.run("target", "resume", "kv")
        assert waiting.result() == 3


def test_closing_the_client_ends_a_read(client):
    fill(client, 1)
    entries = client.read(follow=True)
    next(entries)
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(next, entries)
        until(reading.running)
        client.close()
        assert isinstance(reading.exception(), logplayer.ClosedError)


def test_a_read_that_is_dropped_frees_its_stream(start_daemon):
    with Client(start_daemon("limits: {streams: 1}").addr) as client:

        def reads():
            try:
                return next(client.read(follow=True))
            except logplayer.UnavailableError:
                return None

        fill(client, 1)
        for _ in range(3):
            until(reads)
