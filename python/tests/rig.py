"""Real daemons and shards, on loopback."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "bin/logplayer"
SQLITE_SHARD = ROOT / "examples/python/sqlite_shard.py"


def until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} has not come true"
        time.sleep(0.005)
    return result


def free_address():
    with socket.socket() as s:
        s.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{s.getsockname()[1]}"


def listens(addr):
    with socket.socket() as s:
        host, port = addr.split(":")
        return s.connect_ex((host, int(port))) == 0


def logplayer(*args, check=True, **options):
    result = subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True, timeout=100, **options)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def python(*args, **options):
    """Starts an interpreter that finds the package."""
    env = os.environ | {"PYTHONPATH": str(ROOT / "python/src")}
    return subprocess.Popen([sys.executable, *map(str, args)], env=env, text=True, **options)


class Daemon:
    def __init__(self, folder, config, addr=None):
        self.addr = addr or free_address()
        self.folder = folder
        self.data = folder / "data"
        folder.mkdir()
        (folder / "config.yaml").write_text(f"listen: {self.addr}\ndata: ./data\n{config}\n")
        self.start()

    def start(self):
        self.process = subprocess.Popen([BINARY, "serve", "--config", self.folder / "config.yaml"])
        until(lambda: self.process.poll() is not None or listens(self.addr))
        assert self.process.poll() is None, "the daemon has exited"

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def run(self, *args, **options):
        return logplayer(*args, "--addr", self.addr, **options)
