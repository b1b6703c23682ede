import subprocess
import threading
import traceback

import pytest

from logplayer import TLS, Client, DeniedError, InvalidError, UnavailableError, put
from logplayer.shard import serve
from rig import logplayer
from test_shard import MemoryShard

APP, OPS, OTHER = "app-token-0123456789", "ops-token-0123456789", "other-token-0123456789"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *options):
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", *new_key, "-subj", f"/CN={name}", "-out", f"{name}.crt", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca")
    make("stranger")
    for name in ("server", "client"):
        extensions = ["basicConstraints=CA:FALSE", f"subjectAltName=IP:127.0.0.1,DNS:{name}.test"]
        make(name, "-CA", "ca.crt", "-CAkey", "ca.key", *(f for e in extensions for f in ("-addext", e)))
    for name, token in {"app": APP, "ops": OPS, "other": OTHER}.items():
        (folder / f"{name}.token").write_text(token + "\n")
    return folder


def tls(keys, name, **options):
    return TLS(**{"ca": keys / "ca.crt", "cert": keys / f"{name}.crt", "key": keys / f"{name}.key"} | options)


@pytest.fixture
def daemon(start_daemon, keys):
    return start_daemon(f"""
tls: {{cert: {keys}/server.crt, key: {keys}/server.key, client_ca: {keys}/ca.crt}}
tokens:
  - {{name: app, file: {keys}/app.token, rights: [append]}}
  - {{name: ops, file: {keys}/ops.token, rights: [read, admin]}}
""")


def test_tokens(daemon, keys):
    with Client(daemon.addr, tls=tls(keys, "client"), token=APP) as app:
        with app.producer() as producer:
            daemon.restart()
            producer.append(put("t", "k", "v"))
        assert app.wait() == 1
        with pytest.raises(DeniedError, match='needs the right read, and the token "app" has only append'):
            list(app.read())
    with Client(daemon.addr, tls=tls(keys, "client", server_name="server.test"), token=OPS) as ops:
        assert len(list(ops.read())) == 1
    for token, message in {None: "was given none", OTHER: "does not know the token"}.items():
        with Client(daemon.addr, tls=tls(keys, "client"), token=token) as c, pytest.raises(DeniedError, match=message):
            c.producer()


def test_a_name_for_several_daemons_is_the_one_in_their_certificates(daemon, keys, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda name, port, **_: [(0, 0, 0, "", ("127.0.0.1", port))])
    port = daemon.addr.split(":")[1]
    with Client(f"dns:///server.test:{port}", tls=tls(keys, "client"), token=APP) as app, app.producer() as producer:
        producer.append(put("t", "k", "v"))
        producer.wait()
    for name, token, error in (("other.test", APP, UnavailableError), ("server.test", OTHER, DeniedError)):
        with Client(f"dns:///{name}:{port}", tls=tls(keys, "client"), token=token) as c, pytest.raises(error):
            c.producer()


def test_tls_that_does_not_fit(daemon, keys):
    for bad in (
        False,
        True,
        TLS(ca=keys / "ca.crt"),
        tls(keys, "stranger"),
        tls(keys, "client", ca=keys / "stranger.crt"),
        tls(keys, "client", server_name="other.test"),
    ):
        with Client(daemon.addr, tls=bad, token=APP) as client, pytest.raises(UnavailableError, match="cannot reach"):
            client.producer()


def test_tls_at_only_one_end_is_named(daemon, start_daemon):
    for addr, on, message in ((daemon.addr, False, "may need TLS"), (start_daemon().addr, True, "does not serve TLS")):
        with Client(addr, tls=on) as client, pytest.raises(UnavailableError, match=message):
            client.tables()


def test_the_environment_is_that_of_the_commands(daemon, keys, monkeypatch):
    files = {"TLS_CA": "ca.crt", "TLS_CERT": "client.crt", "TLS_KEY": "client.key", "TOKEN_FILE": "ops.token"}
    for name, file in files.items():
        monkeypatch.setenv(f"LOGPLAYER_{name}", str(keys / file))
    monkeypatch.setenv("LOGPLAYER_ADDR", f"grpc://{daemon.addr}")
    monkeypatch.setenv("LOGPLAYER_TOKEN", APP)
    with Client() as client:
        assert list(client.read()) == []
    monkeypatch.delenv("LOGPLAYER_TOKEN_FILE")
    with Client() as client:
        client.producer().close()
    monkeypatch.setenv("LOGPLAYER_TLS", "false")
    with Client() as client, pytest.raises(UnavailableError):
        client.producer()


def test_bad_settings_are_named_and_secrets_are_not(daemon, keys):
    for message, options in {
        "not an address": {"addr": "127.0.0.1"},
        "of the form HOST:PORT": {"addr": "grpc://user:secret@127.0.0.1:1"},
        "a token is one word": {"token": "secret"},
        "both cert and key": {"tls": TLS(cert=keys / "client.crt")},
        r"authority in .*missing\.crt": {"tls": TLS(ca=keys / "missing.crt")},
        r"authority in .*app\.token": {"tls": TLS(ca=keys / "app.token")},
        r"with the key in .*server\.key": {"tls": tls(keys, "client", key=keys / "server.key")},
    }.items():
        with pytest.raises(InvalidError, match=message) as raised:
            Client(**{"addr": daemon.addr} | options)
        assert "secret" not in str(raised.value)


def test_a_shard_checks_certificates_and_tokens(start_shard, start_daemon, keys):
    addr = start_shard(MemoryShard(), tls=tls(keys, "server"), tokens=APP, read_tokens=[OPS])
    trust, certificate = ["--tls-ca", "ca.crt"], ["--tls-cert", "client.crt", "--tls-key", "client.key"]

    def refusal(*args):
        result = logplayer(*args, "--shard", addr, *trust, cwd=keys, check=False)
        assert result.returncode == 1
        return result.stderr

    assert "cannot reach" in refusal("get", "t", "k", "--token-file", "ops.token")
    assert "was given none" in refusal("get", "t", "k", *certificate)
    assert "does not know the token" in refusal("get", "t", "k", *certificate, "--token-file", "other.token")
    assert "may only read" in refusal("check-shard", *certificate, "--token-file", "ops.token")

    daemon = start_daemon(f"""
targets:
  - name: py
    url: grpc://{addr}
    tls: {{ca: {keys}/ca.crt, cert: {keys}/client.crt, key: {keys}/client.key}}
    token: {{file: {keys}/app.token}}
""")
    daemon.run("append", input='{"table":"t","key":"k","value":7}')
    options = [*trust, *certificate, "--token-file", "ops.token", "--min-index", 1]
    assert logplayer("get", "--shard", addr, "t", "k", *options, cwd=keys).stdout.strip() == "7"


def test_a_shard_stays_on_loopback_unless_it_is_protected(keys, monkeypatch):
    class WouldListen(Exception):
        pass

    def listen(*args):
        raise WouldListen

    monkeypatch.setattr("logplayer.shard._serve._listen", listen)
    stop, only_tls = threading.Event(), tls(keys, "server", ca=None)
    for addr in ("0.0.0.0:0", ":0"):
        for exposed in ({}, {"tokens": APP}, {"tls": only_tls}):
            with pytest.raises(InvalidError, match="other machines could reach it"):
                serve(MemoryShard(), addr, stop=stop, **exposed)
        for allowed in ({"insecure": True}, {"tls": only_tls, "tokens": APP}, {"tls": tls(keys, "server")}):
            with pytest.raises(WouldListen):
                serve(MemoryShard(), addr, stop=stop, **allowed)


def test_tls_reconnects_soon_after_a_try_has_failed(daemon, keys):
    with Client(daemon.addr, tls=tls(keys, "client"), token=APP) as client, client.producer() as producer:
        daemon.kill()
        producer.append()
        with pytest.raises(TimeoutError):
            producer.flush(timeout=0.2)
        daemon.start()
        assert producer.flush(timeout=4) == 1


SECRET = "hunter2-hunter2-hunter2"


@pytest.mark.parametrize(
    ("arguments", "environment"),
    [
        ({"addr": SECRET}, {}),
        ({"addr": f"host=h password={SECRET}"}, {}),
        ({"addr": f"a:1,grpc://user:{SECRET}"}, {}),
        ({"addr": f"dns:///a:1/{SECRET}"}, {}),
        ({}, {"LOGPLAYER_ADDR": f"a:1#{SECRET}"}),
        ({}, {"LOGPLAYER_TOKEN": f"Bearer {SECRET}"}),
        ({}, {"LOGPLAYER_TOKEN_FILE": SECRET}),
        ({"tls": TLS(cert="client.crt", key=f"-----BEGIN PRIVATE KEY-----\n{SECRET}")}, {}),
        ({"tls": TLS(ca=f"-----BEGIN PRIVATE KEY-----\n{SECRET}")}, {}),
    ],
)
def test_a_secret_in_the_wrong_place_is_not_shown(monkeypatch, arguments, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InvalidError) as error:
        Client(**arguments)
    assert SECRET not in "".join(traceback.format_exception(error.value))
