"""The daemons that an address stands for, and which of them a call goes to."""

import contextlib
import queue
import random
import socket
import threading
import time
from collections.abc import Callable, Generator
from typing import NamedTuple

import grpc

from ._address import Address, Addresses
from ._errors import ConflictError
from ._node import Access, Node, cause_of, closed, result
from ._waiting import sheltered
from ._wire import log_pb2

# Seconds that a node may take to tell its load, before it is passed over.
_SURVEY_TIME = 2
# Seconds for which the channel to an address that DNS no longer gives is kept.
_FORGET_AFTER = 3600

_STANDBY = "it is not the log's writer now: "
_DENIED = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


class Report(NamedTuple):
    node: Node
    load: log_pb2.GetLoadResponse


class Need(NamedTuple):
    """Says which node a call must go to."""

    what: str
    suffices: Callable[[log_pb2.GetLoadResponse], bool]
    """Tells a node that is right whatever the others say."""


LIGHT = Need("takes new streams", lambda _: False)
FIRST = Need("is the first or the writer", lambda load: load.first)


def with_log(log_id: int) -> Need:
    return Need("has the log that the stream began on", lambda load: load.log_id == log_id)


class NoNode(grpc.RpcError):
    """Is tried again as a daemon that is away would be."""

    def __init__(self, text: str) -> None:
        self._text = text

    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode.UNAVAILABLE

    def details(self) -> str:
        return self._text


class Pool:
    def __init__(self, addresses: Addresses, access: Access) -> None:
        self.reached = False  # some daemon has answered
        self._addresses = addresses
        self._access = access
        self._lock = threading.Lock()  # guards the two below
        self._nodes = {} if addresses.by_name else {a: Node(a, access) for a in addresses.listed}
        self._seen: dict[Address, float] = {}  # when DNS last gave each
        self.only = None if addresses.by_name or len(addresses.listed) > 1 else self._nodes[addresses.listed[0]]
        """The node, if there is nothing to choose."""

    def close(self) -> None:
        self._access.closed.set()
        for node in self._known():
            node.close()

    def find(self, need: Need, timeout: float | None) -> Report:
        if self.only:
            return Report(self.only, log_pb2.GetLoadResponse())
        self._access.check_process()
        return sheltered(lambda: self._choose(need, _SURVEY_TIME if timeout is None else min(timeout, _SURVEY_TIME)))

    def await_links(self, timeout: float) -> None:
        for link in [node.link(timeout) for node in self._known()]:
            with contextlib.suppress(grpc.RpcError):
                result(link)

    def _known(self) -> list[Node]:
        with self._lock:
            return list(self._nodes.values())

    def _choose(self, need: Need, timeout: float) -> Report:
        reports: list[Report] = []
        failures: dict[Node, grpc.RpcError] = {}
        with contextlib.closing(_survey(self._resolve(), timeout)) as answers:
            for node, answer in answers:
                if isinstance(answer, grpc.RpcError):
                    failures[node] = answer
                    self.reached = self.reached or cause_of(answer).startswith(_STANDBY)
                    continue
                self.reached = True
                if need is FIRST and not answer.HasField("first"):
                    answer.first = self._is_listed_first(node)
                if need.suffices(answer):
                    return Report(node, answer)
                reports.append(Report(node, answer))
        if need is LIGHT and (taking := [report for report in reports if not report.load.draining]):
            return _lightly_loaded(taking)
        for failure in failures.values():
            if failure.code() in _DENIED:
                raise failure
        causes = sorted(f" {node.address}: {cause_of(failure)}." for node, failure in failures.items())
        raise NoNode(f"no node {need.what}.{''.join(causes)}")

    def _is_listed_first(self, node: Node) -> bool:
        if self._addresses.by_name:
            raise ConflictError(
                "DNS gives a pool's nodes in no order, "
                "so named producers and reads need `pool.first` in the nodes' config"
            )
        return node.address == self._addresses.listed[0]

    def _resolve(self) -> list[Node]:
        if not self._addresses.by_name:
            return self._known()
        name, port = self._addresses.listed[0]
        try:
            found = {Address(str(at[0]), port) for *_, at in socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)}
        except (OSError, UnicodeError) as cause:
            raise NoNode(f"cannot look up {name}: {cause}") from None
        with self._lock:
            if self._access.closed.is_set():
                raise closed()
            now = time.monotonic()
            for address in found:
                if address not in self._nodes:
                    self._nodes[address] = Node(address, self._access, name)
                self._seen[address] = now
            for address in [address for address, at in self._seen.items() if now - at > _FORGET_AFTER]:
                self._nodes.pop(address).close()
                del self._seen[address]
            return [self._nodes[address] for address in found]


def _survey(
    nodes: list[Node], timeout: float
) -> Generator[tuple[Node, log_pb2.GetLoadResponse | grpc.RpcError], None, None]:
    """Asks all nodes at once, and yields their answers as they come."""
    calls = {node.begin("Log/GetLoad", log_pb2.GetLoadRequest(), timeout): node for node in nodes}
    done: queue.SimpleQueue[grpc.Future[bytes]] = queue.SimpleQueue()
    try:
        for call in calls:
            call.add_done_callback(done.put)
        for _ in calls:
            call = done.get()
            try:
                yield calls[call], log_pb2.GetLoadResponse.FromString(call.result())
            except grpc.RpcError as failure:
                yield calls[call], failure
    finally:
        for call in calls:
            call.cancel()


def _lightly_loaded(reports: list[Report]) -> Report:
    """Draws among the nodes whose load is near the least, so that producers which ask at one moment do
    not all choose the same. A stream counts for half of what an average one sends, beside what it does
    send, so a node's load rises as soon as it is chosen."""
    loads = [report.load for report in reports]
    per_stream = max(sum(load.bytes_per_second for load in loads) / max(sum(load.streams for load in loads), 1) / 2, 1)
    weights = [load.bytes_per_second + per_stream * load.streams for load in loads]
    bound = min(weights) * 1.25 + per_stream
    # Not the shared generator, which a program may have seeded alike in all its processes.
    return random.SystemRandom().choice([r for r, weight in zip(reports, weights, strict=True) if weight < bound])
