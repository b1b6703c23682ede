"""What the user has asked for. It is read on the driver, and travels to the executors."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from .._address import Address
from .._connection import Connection
from .._errors import InvalidError
from .._limits import check_name
from .._security import TLS, check_token, read_token, tls_from_environment, token_from_environment

_TLS_FILES = ("tls_ca", "tls_cert", "tls_key", "tls_server_name")
_SHARED = ("addr", "tables", "first", "tasks", "tls", *_TLS_FILES, "token", "token_file", "reconnect_for")
_OF_STREAM = ("reader", "hold", "max_entries")
_OF_RANGE = ("last",)

First = int | Literal["earliest", "latest"]


@dataclass(frozen=True, kw_only=True)
class Options:
    address: Address
    tls: TLS | None
    token: str | None = field(repr=False)
    token_file: str | None
    reconnect_for: int
    tables: list[str]
    first: First
    last: int | None
    tasks: int
    max_entries: int | None
    hold: str | None
    """The name of the stream's hold."""

    def connect(self) -> Connection:
        """Files, and a token in the environment, are read by each process for itself."""
        token = read_token(self.token_file, "the option token_file") if self.token_file else self.token
        return Connection(self.address, self.tls, token or token_from_environment(), self.reconnect_for)


def parse(given: Mapping[str, str]) -> Options:
    _check_known(given, _SHARED + _OF_STREAM + _OF_RANGE, "logplayer")
    if "token" in given and "token_file" in given:
        raise InvalidError("give the option token or token_file, and not both")
    address = Address.parse(given.get("addr") or os.getenv("LOGPLAYER_ADDR") or "127.0.0.1:7600")
    holds = _switch(given, "hold") is not False and "reader" in given
    return Options(
        address=address._replace(host=address.host or "localhost"),
        tls=_tls(given),
        token=check_token(given["token"]) if "token" in given else None,
        token_file=given.get("token_file"),
        reconnect_for=_number(given, "reconnect_for", 1) or 60,
        tables=[check_name("table", pattern.strip()) for pattern in given.get("tables", "*").split(",")],
        first=_first(given),
        last=_number(given, "last", 0),
        tasks=_number(given, "tasks", 1) or 4,
        max_entries=_number(given, "max_entries", 1),
        hold=check_name("reader", given["reader"]) if holds else None,
    )


def parse_for_range(given: Mapping[str, str]) -> Options:
    _check_known(given, _SHARED + _OF_RANGE, "spark.read")
    return parse(given)


def parse_for_stream(given: Mapping[str, str]) -> Options:
    _check_known(given, _SHARED + _OF_STREAM, "spark.readStream")
    if "reader" not in given and _switch(given, "hold") is not False:
        raise InvalidError(
            "a stream needs the option reader: a name of its own, under which the log keeps what the query "
            "has yet to commit. To read with no such hold, set the option hold to false"
        )
    return parse(given)


def _check_known(given: Mapping[str, str], known: tuple[str, ...], taker: str) -> None:
    for name in given:
        if name not in known:
            raise InvalidError(f"{taker} takes no option {name!r}. Choose from: {', '.join(known)}")


def _number(given: Mapping[str, str], name: str, least: int, others: str = "") -> int | None:
    if name not in given:
        return None
    if not re.fullmatch("[0-9]{1,18}", given[name]) or int(given[name]) < least:
        raise InvalidError(f"the option {name} is {given[name]!r}: expected {others}a whole number from {least}")
    return int(given[name])


def _switch(given: Mapping[str, str], name: str) -> bool | None:
    if name not in given:
        return None
    if given[name].lower() not in ("true", "false"):
        raise InvalidError(f"the option {name} is {given[name]!r}: expected true or false")
    return given[name].lower() == "true"


def _first(given: Mapping[str, str]) -> First:
    match given.get("first", "earliest"):
        case "earliest":
            return "earliest"
        case "latest":
            return "latest"
    return _number(given, "first", 1, "earliest, latest or ") or 1


def _tls(given: Mapping[str, str]) -> TLS | None:
    ca, cert, key, server_name = (given.get(name) for name in _TLS_FILES)
    tls, switch = TLS(ca=ca, cert=cert, key=key, server_name=server_name), _switch(given, "tls")
    if switch is None and tls == TLS():
        return tls_from_environment()
    return None if switch is False else tls
