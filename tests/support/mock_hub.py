"""A Hub of our own on loopback, with an empty cache."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from huggingface_hub import constants

from feedlab.kernel import checkpoints

CONTENT = b'{"model_type": "swin"}'


@contextmanager
def mock_hub(cache, monkeypatch):
    """Set `.status` for every answer (None: never answer), or `.status_of` for one file's."""
    hub, closing = SimpleNamespace(status=200, status_of={}, requests=0), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.requests += 1
            file = self.path.rpartition("/")[2]
            if (status := hub.status_of.get(file, hub.status)) is None:
                closing.wait()
                return
            self.send_response(status)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{file.encode().hex()}"')
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(CONTENT)

        def log_message(self, *_):
            pass

    class Patience(dict):
        def __missing__(self, _):
            return 0.2 if hub.status is None else 60

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(checkpoints, "PATIENCE", Patience())
        monkeypatch.setattr(checkpoints, "_went_offline", False)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            closing.set()
            server.shutdown()
