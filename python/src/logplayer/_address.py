"""Addresses of the form HOST:PORT, and those that stand for several daemons."""

import ipaddress
import re
from typing import NamedTuple

from ._errors import InvalidError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Also takes the URL that a config file has for the same place."""
        match = re.fullmatch(r"(?:grpc://)?(?:\[([\w:.%]+)\]|([\w.-]*)):(\d{1,5})", text, re.ASCII)
        if not match or int(match[3]) > 65535:
            # The text is not shown, since a mistyped one may have a password or a token anywhere.
            raise InvalidError("addr is not an address of the form HOST:PORT")
        return cls(match[1] or match[2], int(match[3]))

    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Addresses(NamedTuple):
    listed: tuple[Address, ...]
    by_name: bool = False
    """The one address has a DNS name for them all."""

    @classmethod
    def parse(cls, text: str) -> "Addresses":
        """Takes one address, a list with commas between, or dns:///NAME:PORT."""
        by_name = text.startswith("dns:///")
        parts = [text.removeprefix("dns:///")] if by_name else text.split(",")
        listed = (Address.parse(part.strip()) for part in parts)
        return cls(tuple(dict.fromkeys(Address(host or "localhost", port) for host, port in listed)), by_name)

    def __str__(self) -> str:
        return ("dns:///" if self.by_name else "") + ",".join(map(str, self.listed))
