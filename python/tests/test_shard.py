import json
import random
import shlex
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from logplayer import Client, ConflictError, Error, Position, add, delete, put, truncate
from logplayer._wire import shard_pb2, span_pb2
from logplayer.shard import Moved, Reject, Shard, serve
from logplayer.shard._inbox import Inbox
from rig import SQLITE_SHARD, free_address, listens, logplayer, python, until


class BareShard(Shard):
    """Has no optional method, and rejects the value "bad"."""

    def __init__(self):
        self.positions, self.values, self.groups = {}, {}, []

    def position(self, log):
        return self.positions.get(log, Position())

    def apply(self, log, span):
        if self.position(log) != span.start:
            raise Moved
        values = {m.key: m.value for entry in span.entries for m in entry.mutations}
        if b"bad" in values.values():
            raise Reject("it is bad \udc80")
        self.values |= values
        self.groups.append([entry.index for entry in span.entries])
        self.positions[log] = span.end

    def applied(self):
        return [index for group in self.groups for index in group]


class MemoryShard(BareShard):
    def get(self, table, key):
        return self.values.get(key)


class SQLiteProcess:
    def __init__(self, path, end_later):
        self.addr, self.path, self.end_later = free_address(), path, end_later
        self.start()

    def start(self):
        self.process = self.end_later(python(SQLITE_SHARD, self.path, self.addr))
        until(lambda: listens(self.addr))

    def restart(self):
        self.process.kill()
        self.process.wait()
        self.start()


@pytest.fixture
def sqlite(tmp_path, end_later):
    return SQLiteProcess(tmp_path / "shard.db", end_later)


def target(addr, options=""):
    return f'targets: [{{name: py, url: "grpc://{addr}"{options}}}]'


def span(start, end, op=0):
    """A request with an entry for each index."""
    entries = [
        span_pb2.Entry(
            index=i, timeline=2, mutations=[span_pb2.Mutation(table="t", key=b"k", op=op if i == end else 0)]
        )
        for i in range(start + 1, end + 1)
    ]
    bounds = {
        name: span_pb2.Position(log_id=1, timeline=i and 2, index=i) for name, i in (("from", start), ("to", end))
    }
    return shard_pb2.DeliverRequest(number=end, log_name="main", span=span_pb2.Span(entries=entries, **bounds))


def deliver(addr, requests):
    with grpc.insecure_channel(addr, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.stream_stream("/logplayer.v1.Shard/Deliver", None, shard_pb2.DeliverResponse.FromString)
        return list(call(request.SerializeToString() for request in requests))


def test_the_example_passes_check_shard(sqlite, tmp_path):
    """The restart command asks this process, which owns the shard, and waits for its answer."""
    asked, done = tmp_path / "asked", tmp_path / "done"
    restart = f"cd {shlex.quote(str(tmp_path))}; touch asked; until rm done 2>/dev/null; do sleep 0.01; done"
    restarts = 0
    with ThreadPoolExecutor() as threads:
        check = threads.submit(logplayer, "check-shard", "--shard", sqlite.addr, "--restart", restart)
        while until(lambda: check.done() or asked.exists(), timeout=100) and not check.done():
            asked.unlink()
            sqlite.restart()
            restarts += 1
            done.touch()
    assert restarts == 4
    assert "not checked" not in check.result().stdout


def test_a_shard_with_no_optional_method_passes_too(start_shard):
    addr = start_shard(BareShard())
    assert "not checked" in logplayer("check-shard", "--shard", addr).stdout
    assert "does not offer" in logplayer("dump", "--shard", addr, check=False).stderr


def test_the_example_agrees_with_the_log_after_kills_and_a_reseed(sqlite, start_daemon):
    daemon, draw = start_daemon(target(sqlite.addr)), random.Random(1)
    with Client(daemon.addr) as client, client.producer() as producer:
        for victim in (sqlite, daemon, sqlite):
            for n in range(3000):
                key = str(draw.randrange(50))
                other = draw.choice([put("t", key, "-5"), put("t", None, {"n": n}), delete("t", key), add("t", key, n)])
                producer.append(add("sums", "all", 1), truncate("t") if n % 1100 == 0 else other)
                if n == 1000:
                    client.wait(producer.flush())
            producer.flush()
            victim.restart()
        client.wait()
        assert logplayer("get", "--shard", sqlite.addr, "sums", "all").stdout.strip() == "9000"
        daemon.run("verify")
        daemon.run("target", "reseed", "py", "--yes")
        client.wait()
        daemon.run("verify")

        producer.append(add("sums", "all", 2**63 - 1))
        with pytest.raises(ConflictError, match="not a 64-bit integer"):
            client.wait(producer.flush())


def test_a_rejection_halts_at_the_bad_entry_until_it_is_skipped(start_shard, start_daemon):
    shard = BareShard()
    daemon = start_daemon(target(start_shard(shard)))
    daemon.run("target", "pause", "py")
    with Client(daemon.addr) as client:
        with client.producer() as producer:
            for index in range(1, 101):
                producer.append(put("t", str(index), "bad" if index == 38 else "good"))
        daemon.run("target", "resume", "py")
        with pytest.raises(ConflictError, match="it is bad"):
            client.wait()
        assert shard.applied() == list(range(1, 38))
        daemon.run("target", "skip", "py", 38, "--reason", "a test", "--yes")
        client.wait()
    assert shard.applied() == [index for index in range(1, 101) if index != 38]


def test_a_commit_of_unknown_outcome_is_not_repeated(start_shard, start_daemon, caplog):
    class Doubtful(BareShard):
        def apply(self, log, span):
            super().apply(log, span)
            if span.entries:
                raise OSError("the link broke")

    shard = Doubtful()
    with Client(start_daemon(target(start_shard(shard))).addr) as client, client.producer() as producer:
        for _ in range(3):
            producer.append(put("t", "k", "v"))
            client.wait(producer.flush())
    assert shard.applied() == [1, 2, 3]
    assert caplog.text.count("OSError: the link broke") == 1


def test_get_asks_an_idle_player_for_a_marker(start_shard, start_daemon):
    addr = start_shard(MemoryShard())
    daemon = start_daemon(target(addr, ", tables: [t]"))
    lines = [{"table": table, "key": "k", "value": 1} for table in ("t", "other", "other")]
    daemon.run("append", input="\n".join(map(json.dumps, lines)))
    assert logplayer("get", "--shard", addr, "t", "k", "--min-index", 3, "--timeout", "10s").stdout.strip() == "1"


def test_what_arrives_during_a_commit_is_one_group(start_shard, monkeypatch):
    committing, all_in = threading.Event(), threading.Event()

    class Slow(BareShard):
        def apply(self, log, span):
            committing.set()
            assert all_in.wait(30)
            super().apply(log, span)

    def requests():
        yield span(0, 1)
        assert committing.wait(30)
        yield from (span(1, 3), span(0, 2), span(2, 5), span(7, 8))  # fits, stale, overlaps, leaves a gap

    end = Inbox.end
    monkeypatch.setattr(Inbox, "end", lambda inbox: (all_in.set(), end(inbox)))
    shard = Slow()
    answers = deliver(start_shard(shard), requests())
    assert [(answer.number, answer.position.index) for answer in answers] == [(1, 1), (8, 5)]
    assert shard.groups == [[1], [2, 3, 4, 5]]


def test_an_unknown_op_is_rejected(start_shard):
    [answer] = deliver(start_shard(BareShard()), [span(0, 3, op=9)])
    assert (answer.position.index, answer.rejection.index) == (2, 3)
    assert "op 9" in answer.rejection.reason


def test_malformed_deliveries_change_nothing(start_shard):
    shard = BareShard()
    addr, beyond, unnamed = start_shard(shard), span(0, 2), span(0, 1)
    beyond.span.to.index, unnamed.log_name = 1, ""
    for requests in ([beyond], [unnamed], [shard_pb2.DeliverRequest(log_name="other"), span(0, 1)]):
        with pytest.raises(grpc.RpcError) as raised:
            deliver(addr, requests)
        assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert shard.groups == []


def test_a_store_that_always_says_moved_is_an_error(start_shard):
    class Confused(BareShard):
        def apply(self, log, span):
            raise Moved

    with pytest.raises(grpc.RpcError, match="raises Moved, and its position is still"):
        deliver(start_shard(Confused()), [span(0, 1)])


def test_a_port_is_not_shared(start_shard):
    with pytest.raises(Error, match="in use"):
        serve(BareShard(), start_shard(BareShard()))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_serving_cleanly(tmp_path, start_daemon, end_later, stop):
    run = "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    run += f"runpy.run_path({str(SQLITE_SHARD)!r}, run_name='__main__')"
    process = end_later(python("-c", run, tmp_path / "shard.db", "127.0.0.1:0", stderr=subprocess.PIPE))
    daemon = start_daemon(target(process.stderr.readline().split()[-1]))
    daemon.run("append", input='{"table":"t","key":"k","value":1}')
    daemon.run("wait")
    process.send_signal(stop)
    assert process.wait(timeout=8) == 0
    assert "Traceback" not in process.stderr.read()
