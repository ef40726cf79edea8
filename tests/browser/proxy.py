"""A reverse proxy on loopback that strips a prefix, and does not tell the service so."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/team/gda"


@contextmanager
def behind_a_prefix(server):
    """The address at which `server` then appears."""

    class Forwarder(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            path = self.path.removeprefix(PREFIX)
            reply = server.http.request(self.command, path, content=body, headers=headers)
            self.send_response_only(reply.status_code)
            for header in reply.headers.items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(reply.content)

        do_GET = do_POST = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{PREFIX}"
        finally:
            proxy.shutdown()
