"""A hub with one repository, owner/name, on the loopback address. Its faults are scripted."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

COMMIT = "c0ffee" * 6 + "c0de"


def etag(name, content):
    """Git's hash for a small file, and that of Git LFS for weights."""
    if name.endswith(".json"):
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    return hashlib.sha256(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", cut=None, sized=True, **headers):
        self.send_response(status)
        for name, value in (({"Content-Length": len(body)} if sized else {}) | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def do_GET(self):
        hub = self.server
        path = urlparse(self.path).path
        hub.requests.append((self.command, self.path, self.headers.get("Range")))
        hub.authorizations.add(self.headers.get("Authorization"))
        name = unquote(path).split(f"{COMMIT}/")[-1].removeprefix("/storage/")
        stage = "list" if "/api/" in path else "describe" if "/resolve/" in path else "download"
        if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            self.answer(401)
        elif hub.faults.get(stage):
            self.answer(**hub.faults[stage].pop(0))
        elif path == f"/api/models/owner/name/revision/{hub.revision}":
            siblings = [{"rfilename": file} for file in hub.files]
            self.answer(200, json.dumps({"sha": hub.commit, "siblings": siblings}).encode())
        elif name not in hub.files:
            self.answer(404)
        elif stage == "describe":
            self.answer(
                302,
                Location=f"{hub.storage}/storage/{path.split(f'{COMMIT}/')[-1]}",
                X_Linked_ETag=f'"{hub.tag or etag(name, hub.files[name])}"',
                X_Linked_Size=len(hub.files[name]),
                X_Repo_Commit=hub.commit,
            )
        else:
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.ranges else 0
            self.answer(206 if start else 200, hub.files[name][start:], hub.cut, ETag='"other"')

    do_HEAD = do_GET


class Hub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files, self.commit, self.revision = files, COMMIT, "main"
        self.token = self.tag = self.cut = None
        self.ranges = True
        self.storage = ""  # another server's address, if that one holds the files
        self.faults = {}  # for "list", "describe" or "download": the answers that come first
        self.requests, self.authorizations = [], set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def downloads(self):
        """Each file that was fetched, with its Range header."""
        return [
            (unquote(path).split("/storage/")[-1], start)
            for method, path, start in self.requests
            if method == "GET" and "/storage/" in path
        ]
