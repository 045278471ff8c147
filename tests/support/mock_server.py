"""Answers as a llama-server does, and logs each request as a line of JSON on standard output."""

import argparse
import json
import mmap
import os
import socket
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

parser = argparse.ArgumentParser()
parser.add_argument("--api-key", default=os.environ.get("LLAMA_API_KEY"))
parser.add_argument("--expect", type=json.loads, default={}, help="what its config.ini means")
parser.add_argument("--library", help="a file to map, as a libllama-common.so is")
parser.add_argument("-ub", type=int)
parser.add_argument("--load-seconds", type=float, default=0)
parser.add_argument("--single-prompts", action="store_true")
parser.add_argument("-md")
parser.add_argument("--slot-save-path")
parser.add_argument("--context-shift", action="store_true")
parser.add_argument("--fail", action="store_true")
parser.add_argument("--share-port", type=int, default=0)
options = parser.parse_args()
options.api_key = options.expect.get("key", options.api_key)
prefix = options.expect.get("prefix", "")
if options.library:
    with open(options.library, "rb") as file:
        library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in (f"{prefix}/health", f"{prefix}/props"):
            self.reply(404, {})
        elif self.path == f"{prefix}/health":
            self.reply(200 if time.monotonic() > loaded else 503, {})
        else:
            self.reply(200, {"total_slots": 4, "default_generation_settings": {"n_ctx": 256}})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if options.api_key and self.headers["Authorization"] != f"Bearer {options.api_key}":
            self.reply(401, {})
        elif self.path == f"{prefix}/tokenize":
            self.reply(200, {"tokens": list(body["content"].encode())})
        elif self.path == f"{prefix}/embedding":
            os.write(1, (json.dumps(body) + "\n").encode())
            self.reply(200, [{"embedding": [[0.5]]}] * len(body["input"]))
        elif self.path.startswith("/slots"):
            self.reply(501, {})
        elif options.fail:
            self.reply(500, {"error": "a private answer"})
        elif options.single_prompts and isinstance(body["prompt"][0], list):
            self.reply(400, {})
        else:
            os.write(1, (json.dumps(body) + "\n").encode())
            answer, prompt = {"content": "an answer", "tokens_predicted": 8}, body["prompt"]
            self.reply(200, [answer] * len(prompt) if isinstance(prompt[0], list) else answer)

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def server_bind(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, bool(options.share_port))
        self.socket.bind(self.server_address)


time.sleep(options.load_seconds)
loaded = time.monotonic() + options.load_seconds
Server(("127.0.0.1", options.share_port), Handler).serve_forever()
