"""TLS and tokens, for both ends."""

import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from ._errors import InvalidError


@dataclass(frozen=True, kw_only=True)
class TLS:
    """The PEM files of one end of a connection. They are read once."""

    ca: str | os.PathLike[str] | None = None
    """The authority that signed the other end. Without it, a client trusts the system's
    authorities, and a shard asks for no client certificate."""
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str | None = None
    """For a client: the name in the daemon's certificate, if that is not its host."""


def channel_credentials(tls: TLS) -> grpc.ChannelCredentials:
    _check(tls)
    authorities = tls.ca or ssl.get_default_verify_paths().cafile
    return grpc.ssl_channel_credentials(_read(authorities), _read(tls.key), _read(tls.cert))


def server_credentials(tls: TLS) -> grpc.ServerCredentials:
    _check(tls)
    key, cert = _read(tls.key), _read(tls.cert)
    if key is None or cert is None:
        raise InvalidError("a shard's TLS needs cert and key")
    return grpc.ssl_server_credentials([(key, cert)], _read(tls.ca), require_client_auth=bool(tls.ca))


def _check(tls: TLS) -> None:
    """gRPC takes any bytes, and later fails to connect without saying why."""
    if bool(tls.cert) != bool(tls.key):
        raise InvalidError("TLS needs both cert and key, or neither")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if tls.ca:
            context.load_verify_locations(tls.ca)
    except OSError as cause:
        raise InvalidError(f"cannot use the authority in {_shown(tls.ca)}: {cause}") from None
    try:
        if tls.cert:
            context.load_cert_chain(tls.cert, tls.key, password="")  # with None, OpenSSL would prompt
    except OSError as cause:
        files = f"the certificate in {_shown(tls.cert)} with the key in {_shown(tls.key)}"
        raise InvalidError(f"cannot use {files}: {cause}") from None


def _shown(path: str | os.PathLike[str] | None) -> str:
    """A key or a token is easily given in place of its file, so only what is plainly a path is shown."""
    text = str(path)
    is_path = os.path.exists(text) or re.fullmatch(r"\S*\.[a-z]{1,5}", text)
    return text if is_path else "a file that does not exist"


def _read(path: str | os.PathLike[str] | None) -> bytes | None:
    return Path(path).read_bytes() if path else None


def check_token(token: str) -> str:
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]{16,4096}", token):
        raise InvalidError(
            "a token is one word of 16 to 4096 printable ASCII characters, and this is not. "
            "To make one: openssl rand -hex 32"
        )
    return token


def tls_from_environment() -> TLS | None:
    ca, cert, key, name = (os.getenv(f"LOGPLAYER_TLS_{part}") or None for part in ("CA", "CERT", "KEY", "SERVER_NAME"))
    tls, switch = TLS(ca=ca, cert=cert, key=key, server_name=name), os.getenv("LOGPLAYER_TLS")
    return tls if switch != "false" and (switch or tls != TLS()) else None


def token_from_environment() -> str:
    path = os.getenv("LOGPLAYER_TOKEN_FILE")
    if not path:
        return os.getenv("LOGPLAYER_TOKEN", "").strip()
    return read_token(path, "LOGPLAYER_TOKEN_FILE")


def read_token(path: str, setting: str) -> str:
    try:
        return check_token(Path(path).read_text(errors="replace").strip())
    except (OSError, ValueError) as cause:
        reason = cause.strerror if isinstance(cause, OSError) else cause  # an OSError's text has the path
        raise InvalidError(f"{setting} names {_shown(path)}: {reason}") from None
