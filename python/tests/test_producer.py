import json
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import logplayer
from logplayer import Client, InvalidError, Mutation, Op, Progress, add, delete, put, truncate
from rig import python, until


def values(client):
    return [m.value for entry in client.read() for m in entry.mutations]


def test_mutations_arrive_as_they_were_made(daemon, client):
    sent = [
        put("städte", "zürich", {"n": 1}),
        put("t", b"", b"\x00\xff", partition=0),
        put("t", None, "", partition="all"),
        delete("t", "k", partition=2**64 - 1),
        add("t", "k", -(2**63)),
        truncate("t"),
    ]
    with client.producer() as producer:
        assert [producer.append(*sent), producer.append()] == [1, 2]
        assert producer.flush() == 2
    for ordinal, mutation in enumerate(sent):
        mutation.ordinal = ordinal
    assert [entry.mutations for entry in client.read()] == [sent, []]
    shown = json.loads(daemon.run("read", "--to", 1).stdout)["mutations"]
    assert (shown[0]["table"], shown[0]["key"], shown[0]["value"]) == ("städte", "zürich", {"n": 1})
    assert [m["op"] for m in shown[3:]] == ["delete", "add", "truncate"]


def test_a_name_goes_on_from_its_checkpoint(client):
    assert client.progress("orders") == Progress()
    with client.producer("orders") as producer:
        producer.append(put("t", "a", "1"), checkpoint="line 1")
        producer.append(put("t", "b", "2"))
    assert producer.progress == client.progress("orders") == Progress(2, 2, b"line 1")
    with client.producer("orders") as producer:
        assert producer.progress == Progress(2, 2, b"line 1")
        assert producer.append(checkpoint=b"") == 3
    assert producer.progress == client.progress("orders") == Progress(3, 3, b"")


@pytest.mark.parametrize("name", ["named", None])
def test_exactly_once_while_the_daemon_is_killed(daemon, client, name):
    """Three threads share a producer, and a reader follows them."""
    stop, seen = threading.Event(), []

    def write(thread):
        count = 0
        while not stop.is_set():
            producer.append(put(thread, None, b"%d" % count))
            count += 1
        return count

    def follow():
        for entry in client.read(follow=True):
            if not entry.mutations:
                return
            seen.append(entry)

    with ThreadPoolExecutor() as threads, client.producer(name, max_buffered=64 << 10) as producer:
        reader, writers = threads.submit(follow), {t: threads.submit(write, t) for t in "abc"}
        try:
            for _ in range(6):
                goal = producer.progress.number + 1500
                until(lambda goal=goal: producer.progress.number > goal and seen)
                daemon.restart()
        finally:
            stop.set()
            counts = {thread: writer.result() for thread, writer in writers.items()}
            producer.append()
        reader.result()
    assert [entry.index for entry in seen] == list(range(1, sum(counts.values()) + 1))
    assert len({entry.position.timeline for entry in seen}) >= 6
    for thread, count in counts.items():
        assert [int(m.value) for entry in seen for m in entry.mutations if m.table == thread] == list(range(count))


def test_a_killed_process_goes_on_from_its_checkpoint(daemon, client, end_later):
    script = """if True:
        import sys, logplayer
        with logplayer.Client(sys.argv[1]) as client, client.producer("p", max_buffered=20_000) as producer:
            for n in range(int(producer.progress.checkpoint or 0), int(sys.argv[2])):
                producer.append(logplayer.put("t", None, str(n)), checkpoint=str(n + 1))
    """
    for _ in range(3):
        goal = client.progress("p").number + 500
        process = end_later(python("-c", script, daemon.addr, 10**9))
        until(lambda goal=goal: client.progress("p").number > goal)
        process.kill()
        process.wait()
    total = client.progress("p").number + 1000
    assert end_later(python("-c", script, daemon.addr, total)).wait() == 0
    assert values(client) == [b"%d" % n for n in range(total)]


def test_a_second_process_ends_the_first(client):
    first = client.producer("p")
    with client.producer("p") as second:
        second.append(put("t", None, "second"))
    with pytest.raises(logplayer.ConflictError, match='"p"'), first:
        first.append(put("t", None, "first"))
    assert values(client) == [b"second"]


def test_a_log_that_has_lost_transactions_ends_the_producer(daemon, client):
    producer = client.producer("p")
    producer.append(put("t", None, "lost"))
    producer.flush()
    daemon.kill()
    shutil.rmtree(daemon.data)
    daemon.start()
    with pytest.raises(logplayer.ConflictError), producer:
        producer.append(put("t", None, "after a hole"))
    assert values(client) == []


def test_a_full_buffer_waits_and_queues_nothing(daemon, client):
    with client.producer(max_buffered=10_000) as producer:
        daemon.kill()
        for _ in range(3):
            producer.append(put("t", None, b"x" * 3000), timeout=0)
        with pytest.raises(logplayer.DeadlineError, match="3 transactions"):
            producer.append(put("t", None, b"y" * 3000), timeout=0.01)
        with pytest.raises(TimeoutError):
            producer.flush(timeout=0.01)
        daemon.start()
        assert producer.append(put("t", None, b"z" * 20_000)) == 4
    assert [value[:1] for value in values(client)] == [b"x", b"x", b"x", b"z"]


def test_a_daemon_that_stays_away(daemon):
    with Client(daemon.addr, reconnect_for=0.2) as client:
        producer = client.producer()
        daemon.kill()
        for _ in range(2):
            with pytest.raises(logplayer.UnavailableError, match=f"{daemon.addr} has been away"):
                producer.append()
                producer.flush()
        with pytest.raises(logplayer.UnavailableError):
            producer.close()


def test_a_daemon_that_was_never_there():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        addr = f"127.0.0.1:{deaf.getsockname()[1]}"
        with Client(addr) as client:
            for call in (client.producer, client.read, client.wait, client.tables):
                with pytest.raises(logplayer.UnavailableError, match=f"cannot reach the daemon at {addr}: .*refused"):
                    call()


def test_a_daemon_at_its_limit_turns_a_new_producer_away(start_daemon):
    with Client(start_daemon("limits: {streams: 1}").addr) as client, client.producer():
        for call in (client.producer, lambda: next(client.read(follow=True))):
            with pytest.raises(logplayer.UnavailableError, match="limit of 1 streams"):
                call()


def test_bad_input_leaves_the_producer_usable(client):
    with client.producer() as producer:
        for message, call in {
            "mutation 2: the table has no name": lambda: producer.append(truncate("t"), truncate("")),
            "256 bytes, over the limit of 255": lambda: producer.append(truncate("ü" * 128)),
            "cannot be written as UTF-8": lambda: producer.append(truncate("\udc80")),
            "16385 bytes, over the limit of 16 KiB": lambda: producer.append(delete("t", b"k" * 16385)),
            "over the limit of 64 KiB": lambda: producer.append(checkpoint=b"c" * 65537),
            "the checkpoint must be bytes or a str, not int": lambda: producer.append(checkpoint=5),
            "the key must be bytes or a str, not int": lambda: put("t", 5, b""),
            "the value must be .* not NoneType": lambda: put("t", "k", None),
            "needs a 64-bit integer, not 9223372036854775808": lambda: add("t", "k", 2**63),
            "needs a 64-bit integer, not 1.5": lambda: add("t", "k", 1.5),
            "as its value, not b'1_0'": lambda: producer.append(Mutation(Op.ADD, "t", b"k", b"1_0")),
            "a delete needs a key": lambda: producer.append(Mutation(Op.DELETE, "t")),
            "a truncate takes no key": lambda: producer.append(Mutation(Op.TRUNCATE, "t", b"")),
            "9 is not an Op": lambda: producer.append(Mutation(9, "t", b"k", b"1")),
            "partition.* not -1": lambda: producer.append(delete("t", "k", partition=-1)),
            "it is a list, and not a Mutation": lambda: producer.append([truncate("t")]),
            "record 2 is a str": lambda: producer.append_records("t", [{}, "{}"]),
            "Put a lone one in a list": lambda: producer.append_records("t", {"id": 1}),
            "the producer has no name": lambda: client.producer(""),
            "kept for sources": lambda: client.producer("source:x"),
        }.items():
            with pytest.raises(InvalidError, match=message):
                call()
        assert producer.append(put("t", b"k" * 16384, "fine"), checkpoint=b"c" * 65536) == 1
    assert values(client) == [b"fine"]


def test_the_largest_entry_is_just_what_the_log_takes(client):
    small = [put("t", None, b"s" * 122)] * 200  # their ordinals lengthen their lengths
    size = 16 << 20
    size -= (2 + 127) + 127 * (3 + 129) + 72 * (3 + 130)
    size -= 5 + 3 + 3 + 5  # the large one's own length, table, ordinal, and value's length
    with client.producer() as producer:
        with pytest.raises(InvalidError, match="over the limit of 16 MiB for an entry: 200 of its 201"):
            producer.append(*small, put("t", None, bytes(size + 1)))
        for _ in range(2):
            producer.append(*small, put("t", None, bytes(size)), checkpoint=bytes(65536))
    assert [len(entry.mutations[-1].value) for entry in client.read()] == [size, size]


def test_what_the_daemon_refuses_ends_the_producer(start_daemon):
    with Client(start_daemon("log: {max_bytes: 1MiB}").addr) as client:
        with pytest.raises(InvalidError, match="max_bytes"), client.producer() as producer:
            producer.append(put("t", None, "before"))
            producer.append(put("t", None, bytes(600_000)))
            producer.append(put("t", None, "after"))
        assert values(client) == [b"before"]


def test_an_exception_keeps_what_was_appended(client):
    with pytest.raises(ZeroDivisionError), client.producer() as producer:
        producer.append(put("t", None, "kept"))
        raise ZeroDivisionError
    assert values(client) == [b"kept"]


def test_closing(daemon, client, caplog):
    def our_threads():
        return [t for t in threading.enumerate() if "logplayer" in t.name or "consume_request" in t.name]

    with client.producer() as closed:
        closed.append()
    closed.close()
    with pytest.raises(logplayer.ClosedError, match="the producer is closed"):
        closed.append()
    assert json.loads(daemon.run("status", "--json").stdout)["producers"] == [], "it has said finish"

    left_open = client.producer("forgotten")
    daemon.kill()
    left_open.append()
    client.close()
    assert "'forgotten' was not closed, so its last 1 transactions" in caplog.text
    for call in (left_open.flush, client.producer, client.tables):
        with pytest.raises(logplayer.ClosedError, match="the client is closed"):
            call()
    until(lambda: not our_threads())


@pytest.mark.parametrize(
    "blocked",
    [
        "with producer: producer.append(); print(flush=True); producer.flush()",
        "with producer: producer.append(); print(flush=True)",
        "print(flush=True)\nwhile True: producer.append()",
        "print(flush=True); client.wait()",
        "print(flush=True); next(entries)",
    ],
)
def test_ctrl_c_while_the_daemon_hangs(daemon, end_later, blocked):
    script = (
        "import signal, logplayer; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"client = logplayer.Client({daemon.addr!r}); producer = client.producer(max_buffered=1000)\n"
        f"entries = client.read(follow=True); print(flush=True); input()\n{blocked}"
    )
    process = end_later(python("-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
    process.stdout.readline()
    daemon.process.send_signal(signal.SIGSTOP)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=8) == -signal.SIGINT, process.stderr.read()


def test_exit_with_everything_left_open(daemon, end_later):
    script = (
        f"import logplayer, threading; client = logplayer.Client({daemon.addr!r}); producer = client.producer('p')\n"
        "threading.Thread(target=list, args=[client.read(follow=True)], daemon=True).start()\n"
        "producer.append(); entries = client.read(follow=True); next(entries); producer.flush()\n"
        "print(flush=True); input(); producer.append()"
    )
    process = end_later(python("-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
    process.stdout.readline()
    daemon.kill()
    _, messages = process.communicate("\n", timeout=8)
    assert process.returncode == 0
    assert "producer 'p' was not closed" in messages and "Traceback" not in messages


def test_a_forked_child_is_told_to_make_its_own_client(daemon, end_later):
    script = f"""if True:
        import os, logplayer
        client = logplayer.Client({daemon.addr!r})
        if os.fork() == 0:
            try:
                client.producer()
            except logplayer.ClosedError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "before a fork" in end_later(python("-c", script, stdout=subprocess.PIPE)).communicate(timeout=20)[0]


def test_a_client_outlives_ctrl_c_at_any_moment(daemon, end_later):
    """As in a notebook. A timer stands in for the key, so that it falls all over a call."""
    script = f"""if True:
        import random, signal, logplayer
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        client = logplayer.Client({daemon.addr!r})
        with client.producer() as producer:
            producer.append()
            for _ in range(1500):
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.002))
                    for _ in range(20):  # Python drops an interrupt that falls in a destructor
                        client.progress("p")
                    signal.setitimer(signal.ITIMER_REAL, 0)
                except KeyboardInterrupt:
                    pass
            producer.append()
            print(producer.flush(timeout=10))
    """
    assert end_later(python("-c", script, stdout=subprocess.PIPE)).communicate(timeout=40)[0] == "2\n"
