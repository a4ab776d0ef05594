"""A loopback file server that can also answer like the Hugging Face Hub."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34


@dataclass
class Server:
    """Serves `root`. A Hub repository is the folder `root/<org>/<name>`."""

    root: Path
    url: str = ""
    requests: list = field(default_factory=list)

    def answer(self, path):
        if api := re.fullmatch(r"/api/(?:models|datasets)/([^/]+/[^/]+)(/tree)?.*", path):
            return self._describe(api[1], is_tree=bool(api[2]))
        file = self.root / re.sub(r"^/(datasets/)?|resolve/[^/]+/", "", path)
        if not file.is_file():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        content = file.read_bytes()
        return 200, {"ETag": hashlib.sha1(content).hexdigest(), "X-Repo-Commit": COMMIT}, content

    def _describe(self, repository, is_tree):
        folder = self.root / repository
        if "gated" in repository:
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        if not folder.is_dir():
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
        tree = [
            {"type": "file", "path": name, "size": path.stat().st_size, "oid": _oid(path)}
            for name, path in files.items()
        ]
        info = {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
        return 200, {}, json.dumps(tree if is_tree else info).encode()


def _oid(path):
    return hashlib.sha1(path.read_bytes()).hexdigest()


@contextmanager
def serve(root):
    root.mkdir(exist_ok=True)
    server = Server(root)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            status, headers, body = server.answer(unquote(urlsplit(self.path).path))
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        server.url = f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        listener.shutdown()
