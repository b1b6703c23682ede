"""The package as a user gets it. These tests fetch its dependencies from PyPI."""

import shutil
import subprocess
import sys

import pytest

from rig import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-cache-dir"]

USE = """
import importlib.metadata, pathlib, sys
import logplayer, logplayer.shard

home = pathlib.Path(logplayer.__file__).parent
assert home.is_relative_to(sys.prefix), home
assert (home / "py.typed").exists() and (home / "_wire/log_pb2.pyi").exists()
needs = [need.split(">")[0] for need in importlib.metadata.requires("logplayer") if "extra" not in need]
assert needs == ["grpcio", "protobuf"]
with logplayer.Client(sys.argv[1]) as client, client.producer() as producer:
    producer.append_records("t", [{"id": 1}])
"""


def run(*command, **options):
    subprocess.run(command, check=True, timeout=100, **options)


def wheel(folder):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, ROOT / "python")
    [built] = folder.glob("logplayer-*-py3-none-any.whl")
    return built


def git_url(folder):
    shutil.copytree(ROOT / "python", folder / "python", ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "The package"]):
        run(*git, *command, cwd=folder)
    return f"git+{folder.as_uri()}#subdirectory=python"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_installs_into_a_fresh_environment(source, tmp_path, daemon, client):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(*PIP, "--python", python, "install", "--no-compile", source(tmp_path / "source"))
    run(python, "-I", "-c", USE, daemon.addr)
    assert next(client.read()).mutations[0].record() == {"id": 1}
