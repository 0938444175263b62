"""As much of the model hub as a download needs, on the loopback interface."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

COMMIT = "c0ffee00" * 5


@contextmanager
def serving(name, folder):
    """Serve a folder as the repository of this name. Yield the address, and a list of the paths that are asked for."""
    files, asked = {file.name: file.read_bytes() for file in Path(folder).iterdir()}, []
    tree = [{"type": "file", "path": n, "size": len(b), "oid": hashlib.sha1(b).hexdigest()} for n, b in files.items()]
    pages = {f"/api/models/{name}/tree/{COMMIT}": json.dumps(tree).encode()}
    pages |= {f"/{name}/resolve/{revision}/{n}": body for n, body in files.items() for revision in ("main", COMMIT)}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(path := urlsplit(self.path).path)
            body = pages.get(path, b"")
            self.send_response(200 if path in pages else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("Content-Length", str(len(body)))
            self.send_header(*(("ETag", hashlib.sha1(body).hexdigest()) if body else ("X-Error-Code", "EntryNotFound")))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
