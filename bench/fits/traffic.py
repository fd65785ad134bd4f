"""Count the rounds of a fit on a local Dask cluster, and the bytes that its workers exchange."""

import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import psutil
from distributed import Client

from fastreg.data.dask.graph import Graph

# Linux's struct tcp_info, as far as tcpi_bytes_acked and tcpi_bytes_received.
TCP_INFO = struct.Struct("120x2Q")


class Traffic(NamedTuple):
    """A round is one request for work on the partitions. The bytes include Dask's own messages."""

    n_rounds: int
    bytes_from_workers: int
    bytes_to_workers: int


def measure_traffic(client: Client, call: Callable[[], object]) -> Traffic:
    def exchanged() -> Any:
        return sum(client.run(_socket_bytes).values())

    before = exchanged()
    with patch.object(Graph, "reduce", autospec=True, side_effect=Graph.reduce) as reduce:
        call()
    return Traffic(reduce.call_count, *(exchanged() - before).tolist())


def _socket_bytes() -> Any:
    """What this process's open connections have sent and received so far."""
    totals = np.zeros(2, dtype=np.int64)
    for connection in psutil.Process().net_connections("tcp"):
        # One may close in the meantime.
        with (
            suppress(OSError),
            socket.fromfd(connection.fd, connection.family, connection.type) as copy,
        ):
            totals += TCP_INFO.unpack(
                copy.getsockopt(socket.SOL_TCP, socket.TCP_INFO, TCP_INFO.size)
            )
    return totals
