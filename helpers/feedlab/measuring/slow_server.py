"""A folder behind a real HTTP server on loopback, at a simulated distance. It logs requests."""

import os
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from feedlab.measuring.timing import format_seconds

LOOPBACK = "127.0.0.1"
CHUNK = 64_000  # bytes: small enough that requests which share the link take turns


@dataclass
class Request:
    """Times are of `time.perf_counter`. `answered` is when the latency was over."""

    method: str
    name: str
    asked: float
    answered: float
    ended: float
    bytes: int = 0
    failed: bool = False


@dataclass(repr=False)
class Traffic:
    """The requests that were answered during a `with server.recording()` block."""

    start: float
    seconds: float = 0
    requests: list[Request] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return sum(request.bytes for request in self.requests)

    def __repr__(self) -> str:
        failed = sum(request.failed for request in self.requests)
        count = f"{len(self.requests):,} request(s)" + f", {failed} failed" * bool(failed)
        return f"{format_seconds(self.seconds)}, {count}, {self.bytes / 1e6:.1f} MB"


class Server(ThreadingHTTPServer):
    """Made by `serve`. Its `latency` and `bandwidth` can be changed while it runs."""

    request_queue_size = 256  # the default of 5 would add a second to some of 16 threads' requests
    block_on_close = False

    def __init__(self, folder: Path) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.folder, self.latency, self.bandwidth = folder, 0.0, float("inf")
        self.key = secrets.token_urlsafe(16)  # every user of a machine can reach its loopback
        self.address = f"http://{LOOPBACK}:{self.server_port}/{self.key}"
        self.failures: dict[str, int] = {}
        self.recordings: list[Traffic] = []
        self.lock, self._link_free_at = threading.Lock(), 0.0

    def url(self, name: str | os.PathLike[str]) -> str:
        """The address of a file, given by its path, or by its name within the folder."""
        inside = (self.folder / name).resolve().relative_to(self.folder)
        return f"{self.address}/{quote(inside.as_posix())}"

    def name_in(self, url: str) -> str | None:
        """The file's name within the folder, if the address has this server's key."""
        key, _, name = unquote(urlsplit(url).path).lstrip("/").partition("/")
        return name if secrets.compare_digest(key.encode(), self.key.encode()) else None

    def file_called(self, name: str) -> Path | None:
        """None if it is missing, hidden or outside the folder, or is a link to such a file."""
        with suppress(OSError, ValueError):
            file = (self.folder / name).resolve()
            parts = [*Path(name).parts, *file.relative_to(self.folder).parts]
            if file.is_file() and not any(part.startswith(".") for part in parts):
                return file
        return None

    def fail(self, url: str, times: int = 1) -> None:
        """Answer the next `times` requests for the content of this address with error 503."""
        if (name := self.name_in(url)) is None:
            raise ValueError(f"{url} is not an address on this server. Make one with `url`.")
        self.failures[name] = times

    @contextmanager
    def recording(self) -> Iterator[Traffic]:
        """Log the requests of a block, from whichever process they come."""
        traffic = Traffic(time.perf_counter())
        self.recordings = [*self.recordings, traffic]
        try:
            yield traffic
        finally:
            traffic.seconds = time.perf_counter() - traffic.start
            self.recordings = [other for other in self.recordings if other is not traffic]

    def wait_for_link(self, size: int, ready_at: float) -> float:
        """All requests share one link. Returns the time at which these bytes have crossed it."""
        with self.lock:
            self._link_free_at = max(self._link_free_at, ready_at) + size / self.bandwidth
            crossed = self._link_free_at
        time.sleep(max(crossed - time.perf_counter(), 0))
        return crossed


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"  # keeps connections open, as a real store does
    disable_nagle_algorithm = True  # which would add 40 ms of its own

    def handle(self) -> None:
        with suppress(ConnectionError):  # a reader may hang up once it has enough
            super().handle()

    def do_GET(self) -> None:
        asked, name = time.perf_counter(), self.server.name_in(self.path)
        if name is None:
            return self._refuse(HTTPStatus.NOT_FOUND)
        time.sleep(self.server.latency)
        now = time.perf_counter()
        request = Request(self.command, name, asked, now, now)
        for traffic in self.server.recordings:
            traffic.requests.append(request)
        file = self.server.file_called(name)
        with self.server.lock:
            if broken := self.command == "GET" and self.server.failures.get(request.name, 0) > 0:
                self.server.failures[request.name] -= 1
        if broken or file is None:
            request.failed = True
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE if broken else HTTPStatus.NOT_FOUND)
        else:
            self._send(request, file)

    do_HEAD = do_GET

    def _refuse(self, status: HTTPStatus) -> None:
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _send(self, request: Request, file: Path) -> None:
        wanted = whole = range(file.stat().st_size)
        if part := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            first, last = (int(number) if number else None for number in part.groups())
            if first is None:
                wanted = whole[-(last or 0) :]
            else:
                wanted = whole[first : None if last is None else last + 1]
            if not wanted:
                request.failed = True
                return self._refuse(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
        self.send_response(HTTPStatus.PARTIAL_CONTENT if part else HTTPStatus.OK)
        if part:
            self.send_header("Content-Range", f"bytes {wanted[0]}-{wanted[-1]}/{len(whole)}")
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("ETag", f'"{file.stat().st_mtime_ns}"')
        self.send_header("Content-Length", str(len(wanted)))
        self.end_headers()
        with file.open("rb") as content:
            content.seek(wanted.start)
            for start in wanted[::CHUNK] if self.command == "GET" else ():
                chunk = content.read(min(CHUNK, wanted.stop - start))
                request.ended = self.server.wait_for_link(len(chunk), request.ended)
                request.bytes += len(chunk)
                self.wfile.write(chunk)

    def log_message(self, *_: object) -> None:
        """The recordings are the log."""


_servers: dict[Path, Server] = {}


def serve(
    folder: str | os.PathLike[str], *, latency: float = 0.03, bandwidth: float = 25e6
) -> Server:
    """Serve a folder's files on this machine alone, as if from far away, until Python exits.

    Each request waits `latency` seconds, and all share `bandwidth` bytes a second. Another call
    for the same folder changes those settings, and keeps the addresses. They have a random part,
    so that other users cannot guess them. Hidden files are not served.
    """
    path = Path(folder).resolve()
    if not path.is_dir():
        raise FileNotFoundError(f"There is no folder {path} to serve.")
    if not (latency >= 0 and bandwidth > 0):
        raise ValueError(f"Got {latency=} and {bandwidth=}: give 0 s or more, and more than 0 B/s.")
    if path not in _servers:
        _servers[path] = Server(path)
        threading.Thread(target=_servers[path].serve_forever, daemon=True).start()
    server = _servers[path]
    server.latency, server.bandwidth = latency, bandwidth
    return server
