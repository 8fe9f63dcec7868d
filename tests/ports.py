"""A loopback port for a program that cannot be told to pick its own."""

import contextlib
import itertools
import random
import socket

# Below the ranges from which systems give ports to connections and to `bind(0)`: one of those
# could be taken before its program has bound it, or while the program restarts.
_PORTS = range(20_000, 32_768)
_candidates = itertools.cycle(random.SystemRandom().sample(_PORTS, len(_PORTS)))


def free_port() -> int:
    for port in itertools.islice(_candidates, len(_PORTS)):
        with contextlib.suppress(OSError), socket.socket() as listener:
            listener.bind(("127.0.0.1", port))
            return port
    raise RuntimeError(f"no loopback port is free from {_PORTS[0]} to {_PORTS[-1]}")
