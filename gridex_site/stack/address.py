"""The web server's listen address."""

import argparse
import http.client
import socket
from contextlib import closing, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

import psutil

from exerciser.core.errors import GridexError


@dataclass(frozen=True)
class ListenAddress:
    ip: IPv4Address | IPv6Address
    port: int

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--port", type=_parse_port, default=8000, metavar="N", help="default: 8000")
        parser.add_argument(
            "--bind", type=_parse_ip_address, default="127.0.0.1", metavar="ADDRESS",
            help="the address to listen on (default: 127.0.0.1, this machine only)",
        )  # fmt: skip

    def __str__(self) -> str:
        return f"{_format_url_host(str(self.ip))}:{self.port}"

    @property
    def local_host(self) -> str:
        if self.ip.is_unspecified:
            return "127.0.0.1" if self.ip.version == 4 else "::1"
        return str(self.ip)

    @property
    def url(self) -> str:
        return f"http://{_format_url_host(self.local_host)}:{self.port}"

    def get_host_names(self) -> list[str]:
        """Return the Host header values under which clients can reach this address."""
        names = [str(self.ip)]
        if not self.ip.is_loopback:
            names += [socket.gethostname(), socket.getfqdn()]
        if self.ip.is_unspecified:
            names += [
                address.address
                for interface in psutil.net_if_addrs().values()
                for address in interface
                if address.family != psutil.AF_LINK
            ]
        return [_format_url_host(name) for name in names]

    def check_port_free(self) -> None:
        family = socket.AF_INET if self.ip.version == 4 else socket.AF_INET6
        try:
            socket.create_server((str(self.ip), self.port), family=family).close()
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise GridexError(f"cannot listen on {self}: {cause}; choose another --port or --bind") from None

    def is_responding(self) -> bool:
        connection = http.client.HTTPConnection(self.local_host, self.port, timeout=2)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", "/healthz")
            return connection.getresponse().status == http.client.OK
        return False


def _format_url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _parse_port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port between 1 and 65535")
    return int(text)


def _parse_ip_address(text: str) -> IPv4Address | IPv6Address:
    try:
        return ip_address("127.0.0.1" if text == "localhost" else text.strip("[]"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an IP address, such as 0.0.0.0") from None
