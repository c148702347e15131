"""JSON messages between two processes. EOFError means that the other one has gone."""

from __future__ import annotations

import json
import socket
from typing import Any


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.set_inheritable(False)
        connection.settimeout(None)
        self._connection = connection

    @classmethod
    def of(cls, descriptor: int) -> Channel:
        return cls(socket.socket(fileno=descriptor))

    @classmethod
    def pair(cls) -> tuple[Channel, Channel]:
        one, other = socket.socketpair()
        return cls(one), cls(other)

    def send(self, message: Any) -> None:
        content = json.dumps(message).encode()
        try:
            self._connection.sendall(len(content).to_bytes(8, "big") + content)
        except OSError:
            raise EOFError from None

    def receive(self) -> Any:
        return json.loads(self._read(int.from_bytes(self._read(8), "big")))

    def _read(self, size: int) -> bytearray:
        """Nothing is read ahead, so `select` always knows whether a message waits."""
        content = bytearray()
        while len(content) < size:
            try:
                chunk = self._connection.recv(min(size - len(content), 1 << 20))
            except OSError:
                raise EOFError from None
            if not chunk:
                raise EOFError
            content += chunk
        return content

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        self._connection.close()
