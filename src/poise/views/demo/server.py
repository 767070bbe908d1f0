"""A viser server that only its own page can use, and whose page can reach nothing else."""

import contextlib
import functools
import io
import socket
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from unittest import mock

import viser
import websockets.asyncio.server

HOST = "127.0.0.1"
_NAMES = (HOST, "localhost")
# Without `default-src`, a link ending in ?websocket=... would let another server script the page.
_POLICY = (
    "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval' 'wasm-unsafe-eval'; "
    "frame-ancestors 'none'"
)


class _Unshared(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any client can ask viser for a public tunnel, whether or not it shows the button."""


def _guarded(connection: Any, request: Any, response: Any) -> Any:
    """A browser lets any site open a websocket to loopback, or point its own name there. It
    does say which site asked, and under which name."""
    host = "".join(request.headers.get_all("Host"))
    origins = set(request.headers.get_all("Origin"))
    if host.partition(":")[0] not in _NAMES or origins - {f"http://{host}"}:
        return connection.respond(HTTPStatus.FORBIDDEN, "Only the demo's own page may connect.\n")
    response.headers["Content-Security-Policy"] = _POLICY
    return response


def _free(port: int) -> int:
    """That port, or if it cannot be had, 0 for any."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return 0
    return port


@contextlib.contextmanager
def serving(port: int) -> Iterator[viser.ViserServer]:
    # viser has no option for the handshake, nor for keeping quiet.
    serve = functools.partial(websockets.asyncio.server.serve, process_response=_guarded)
    with (
        mock.patch.object(websockets.asyncio.server, "serve", serve),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        server = _Unshared(HOST, _free(port), verbose=False)
    try:
        yield server
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()
