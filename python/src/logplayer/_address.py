"""Addresses of the form HOST:PORT."""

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
            shown = re.sub(r"(?s)^(\w+://)?.*@|\?.*", r"\1…", text)  # a mistyped URL may hold a password
            raise InvalidError(f"{shown!r} is not an address of the form HOST:PORT")
        return cls(match[1] or match[2], int(match[3]))

    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
