import json
import re
import signal
import socket
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest

from logplayer import (
    Client,
    ConflictError,
    DeadlineError,
    InvalidError,
    NotFoundError,
    Position,
    UnavailableError,
    put,
)
from logplayer._wire import log_pb2
from logplayer.shard import Moved, Reject, Shard
from rig import free_address, until


class Orderly(Shard):
    """Keeps each table's ids in the order of their commits."""

    def __init__(self):
        self.positions, self.ids, self.logs, self.refusal = {}, defaultdict(list), defaultdict(set), None

    def position(self, log):
        return self.positions.get(log, Position())

    def apply(self, log, span):
        if log != "node-0":
            time.sleep(0.05)  # so that a stream which did not wait would overtake itself
        if self.position(log) != span.start:
            raise Moved
        if self.refusal and span.entries:
            raise self.refusal
        for m in (m for entry in span.entries for m in entry.mutations):
            self.ids[m.key].append(m.record().id if m.schema.message_name else m.record()["id"])
            self.logs[m.key].add(log)
        self.positions[log] = span.end


@pytest.fixture
def store():
    return Orderly()


@pytest.fixture
def start_node(start_shard, start_daemon, store):
    targets = f"targets: [{{name: store, url: 'grpc://{start_shard(store)}'}}]"

    def start(i, more="", addr=None, columns="id:long"):
        tables = f"tables: [{{name: t, columns: '{columns}'}}]"
        return start_daemon(f"log: {{name: node-{i}}}\n{tables}\n{targets}\n{more}", addr)

    return start


@pytest.fixture
def nodes(start_node):
    return [start_node(i) for i in range(3)]


@pytest.fixture
def client(nodes):
    with Client(listed(nodes)) as client:
        yield client


def listed(nodes):
    return ", ".join(node.addr for node in nodes)


def status(node):
    return json.loads(node.run("status", "--json").stdout)


def streams(node):
    return sum(producer["connected"] for producer in status(node)["producers"])


def home(nodes):
    """Returns the node of the only stream."""
    [node] = [node for node in nodes if streams(node)]
    return node


def test_streams_keep_their_order_while_a_pool_shrinks(nodes, client, store, shop):
    stop = threading.Event()

    def write(key, producer):
        count = 0
        while not stop.wait(0.002):
            record = shop.Brief(id=count) if count % 2 else {"id": count}
            count = producer.append(put("t", key, record), checkpoint=str(count + 1))
        producer.wait(timeout=60)
        assert store.ids[key] == list(range(count))
        assert (producer.progress.number, producer.progress.checkpoint) == (count, b"%d" % count)

    def advance():
        goals = {key: len(store.ids[key]) + 20 for key in producers}
        until(lambda: all(len(store.ids[key]) > goal for key, goal in goals.items()))

    with ExitStack() as undo:
        producers = {b"%d" % i: undo.enter_context(client.producer()) for i in range(9)}
        counts = [streams(node) for node in nodes]
        assert min(counts) >= 2
        threads = undo.enter_context(ThreadPoolExecutor(len(producers)))
        undo.callback(stop.set)
        writers = [threads.submit(write, *item) for item in producers.items()]
        advance()
        nodes[2].restart()  # its streams wait for it
        for node in nodes[:0:-1]:
            node.run("drain")
            node.kill()
            advance()
        assert streams(nodes[0]) == 9
        stop.set()
        for writer in writers:
            writer.result()
    assert sum(len(logs) > 1 for logs in store.logs.values()) == 9 - counts[0]


def test_a_node_adopts_a_type_that_another_has_bound(nodes, client, store, shop):
    with client.producer() as producer:
        producer.append(put("t", "k", shop.Brief(id=1)))
        producer.flush()
        home(nodes).run("drain")
        producer.append(put("t", "k", shop.Brief(id=2)))
        producer.wait("store")
    assert (store.ids[b"k"], len(store.logs[b"k"])) == ([1, 2], 2)


def test_a_type_is_bound_where_its_stream_is(start_node, store, shop):
    """The nodes are halfway through gaining a column."""
    nodes = [start_node(0, columns="id:long,more:long"), start_node(1)]
    with Client(listed(nodes)) as client, ExitStack() as undo:
        for producer in [undo.enter_context(client.producer()) for _ in range(8)]:
            producer.append(put("t", "k", shop.Brief(id=1)))
            producer.wait()
    assert store.logs[b"k"] == {"node-0", "node-1"}


def test_new_streams_avoid_a_hot_node(nodes, client):
    with ExitStack() as undo:
        flood = undo.enter_context(client.producer("flood"))
        flood.append(put("t", "k", b'{"id":1' + b" " * (8 << 20) + b"}"))
        flood.flush()
        for _ in range(12):
            undo.enter_context(client.producer())
        assert streams(nodes[0]) == 1


def test_what_is_unacknowledged_waits_for_its_node(nodes, client, store):
    with client.producer() as producer:
        node = home(nodes)
        node.kill()
        producer.append(put("t", "k", {"id": 1}))
        with pytest.raises(DeadlineError):
            producer.wait(timeout=1)
        assert [status(other)["log"]["last"] for other in nodes if other is not node] == [0, 0]
        node.start()
        producer.wait()
    assert (store.ids[b"k"], store.logs[b"k"]) == ([1], {f"node-{nodes.index(node)}"})


def test_another_log_at_the_same_address_gets_nothing(nodes, start_node):
    with Client(listed(nodes), reconnect_for=3) as client:
        producer = client.producer()
        node = home(nodes)
        node.kill()
        stranger = start_node(9, addr=node.addr)
        with pytest.raises(UnavailableError, match="no node has the log that the stream began on"), producer:
            producer.append(put("t", "k", {"id": 1}))
    assert status(stranger)["producers"] == []


@pytest.mark.parametrize("refusal", [OSError("the disk is away"), Reject("it is bad")])
def test_a_stream_moves_only_after_delivery(nodes, client, store, refusal):
    with client.producer() as producer:
        node, store.refusal = home(nodes), refusal
        producer.append(put("t", "k", {"id": 1}))
        producer.flush()
        assert re.search("not drained|halted", node.run("drain", "--timeout", "300ms", check=False).stderr)
        producer.append(put("t", "k", {"id": 2}))
        with pytest.raises(DeadlineError):
            producer.flush(timeout=1.5)
        assert home(nodes) is node
        store.refusal = None
        node.restart()  # which ends the halt, and the drain
        until(lambda: streams(node))
        node.run("drain")
        producer.wait()
    assert store.ids[b"k"] == [1, 2]


def test_a_wait_needs_no_node_that_the_stream_has_left(nodes, client, store):
    with client.producer() as producer:
        producer.append(put("t", "k", {"id": 1}))
        for _ in nodes:
            node = until(lambda: [node for node in nodes if node.process.poll() is None and streams(node)])[0]
            node.run("drain")
            node.kill()
            producer.wait(timeout=30)
    assert store.ids[b"k"] == [1]


def test_a_frozen_node_is_passed_over(nodes, client):
    nodes[2].process.send_signal(signal.SIGSTOP)
    assert client.wait(timeout=1.5) == 0, "the first node's answer is enough"
    with client.producer():
        assert streams(nodes[0]) + streams(nodes[1]) == 1


@pytest.mark.parametrize(("config", "first"), [("", 0), ("pool: {first: node-1}", 1)])
def test_names_and_reads_go_to_the_first_node(start_node, store, config, first):
    nodes = [start_node(i, config) for i in range(2)]
    with Client(listed(nodes)) as client, client.producer("named") as producer:
        nodes[first].run("drain")
        producer.append(put("t", "k", {"id": 1}))
        with pytest.raises(DeadlineError):
            producer.flush(timeout=0.3)
        nodes[first].run("drain", "--cancel")
        client.wait(producer.flush())
        assert store.logs[b"k"] == {f"node-{first}"}
        assert (client.progress("named").number, len(list(client.read()))) == (1, 1)
        with pytest.raises(NotFoundError, match="missing"):
            producer.wait("missing")


def test_a_name_stands_for_the_nodes_that_it_has_now(start_node, monkeypatch):
    def look_up(name, port, **options):
        assert name == "pool.test"
        if not hosts:
            raise socket.gaierror("no such name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (host, port)) for host in hosts]

    port, hosts = free_address().split(":")[1], []
    nodes = [start_node(i, addr=f"127.0.0.{i + 1}:{port}") for i in range(2)]
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with Client(f"dns:///pool.test:{port}") as client, ExitStack() as undo:
        with pytest.raises(UnavailableError, match=r"cannot look up pool\.test: no such name"):
            client.producer()
        for host in ("127.0.0.1", "127.0.0.2"):
            hosts.append(host)
            undo.enter_context(client.producer())
        assert [streams(node) for node in nodes] == [1, 1]
        with pytest.raises(ConflictError, match=r"need `pool\.first`"):
            client.producer("named")


def test_a_standby_is_worth_waiting_for(start_node):
    """The stand-in answers as a Kafka log's standby does, and the writer comes only later."""

    def refuse(request, context):
        asked.set()
        context.abort(grpc.StatusCode.UNAVAILABLE, "it is not the log's writer now: another daemon is")

    asked, addr = threading.Event(), free_address()
    get_load = grpc.unary_unary_rpc_method_handler(refuse, log_pb2.GetLoadRequest.FromString)
    with ThreadPoolExecutor() as threads:
        standby = grpc.server(
            threads, [grpc.method_handlers_generic_handler("logplayer.v1.Log", {"GetLoad": get_load})]
        )
        port = standby.add_insecure_port("127.0.0.1:0")
        standby.start()
        with Client(f"127.0.0.1:{port},{addr}") as client:
            opening = threads.submit(client.producer, "named")
            assert asked.wait(30)
            writer = start_node(0, "pool: {first: node-0}", addr)
            with opening.result():
                assert streams(writer) == 1
        standby.stop(None).wait()


def test_a_pool_that_was_never_there():
    addrs = [free_address(), free_address()]
    with Client(",".join(addrs)) as client, pytest.raises(UnavailableError, match="no node takes new streams") as error:
        client.producer()
    assert all(f" {addr}: " in str(error.value) for addr in addrs)


@pytest.mark.parametrize("addr", ["a:1,", "a:1,b", "dns:///a", "dns:///a:1,b:1", "dns://a:1", "grpc://u:se,cret@a:1"])
def test_bad_addresses(addr):
    with pytest.raises(InvalidError, match="is not an address") as error:
        Client(addr)
    assert "u:se" not in str(error.value)
