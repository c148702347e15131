"""Loaded by every Python process of the tests: refuses, and notes, any traffic off loopback."""

import ipaddress
import os
import sys


def _is_local(host):
    if isinstance(host, bytes):
        host = host.decode()
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind"):
        address = arguments[1]
        host = address[0] if isinstance(address, tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host is not None and not _is_local(host):
        if log := os.environ.get("ONEREAD_TEST_NETWORK_LOG"):
            with open(log, "a") as file:  # noqa: PTH123
                file.write(f"{event} {host}\n")
        raise OSError(f"The tests allow only loopback, not {event} {host!r}")


sys.addaudithook(_audit)
