import contextlib
import importlib
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from logplayer import Client
from logplayer.shard import serve
from rig import BINARY, ROOT, Daemon


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    assert BINARY.exists(), "run `make build` first"
    for name in list(os.environ):
        if name.startswith("LOGPLAYER_"):
            monkeypatch.delenv(name)


@pytest.fixture
def start_daemon(tmp_path):
    daemons = []

    def start(config="", addr=None):
        daemons.append(Daemon(tmp_path / f"daemon-{len(daemons)}", config, addr))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.kill()


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def client(daemon):
    with Client(daemon.addr) as client:
        yield client


@pytest.fixture
def start_shard():
    """Serves a shard in a thread, and returns its address."""
    with contextlib.ExitStack() as undo:

        def start(shard, **options):
            addresses, stop = queue.Queue(), threading.Event()
            thread = undo.enter_context(ThreadPoolExecutor(1))
            serving = thread.submit(serve, shard, "127.0.0.1:0", ready=addresses.put, stop=stop, **options)
            undo.callback(serving.result)
            undo.callback(stop.set)
            return addresses.get(timeout=30)

        yield start


@pytest.fixture
def end_later():
    """Kills, after the test, the processes that it is given."""
    with contextlib.ExitStack() as undo:

        def note(process):
            undo.enter_context(process)
            undo.callback(process.kill)
            return process

        yield note


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A folder with shop_pb2.py, made as a user would."""
    folder = tmp_path_factory.mktemp("generated")
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--python_out={folder}", "shop.proto"]
    subprocess.run(command, cwd=ROOT / "python/tests", check=True)
    return folder


@pytest.fixture(scope="session")
def shop(generated):
    sys.path.append(str(generated))
    return importlib.import_module("shop_pb2")
