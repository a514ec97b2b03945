"""The real command in a process of its own, and a real client on loopback."""

import http.client
import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager


class Client:
    def __init__(self, process, port, name):
        self.process, self.port, self.path = process, port, f"/v1/models/{name}"

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def send(self, method, path, body=None):
        with self.connect() as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def post(self, body, query=""):
        content = json.dumps(body) if isinstance(body, dict | list) else body
        return self.send("POST", f"{self.path}:predict{query}", content)

    def predictions(self, instances, **parameters):
        status, answer = self.post({"instances": instances, "parameters": parameters})
        assert status == 200, answer
        return answer["predictions"]


@contextmanager
def serving(model, *flags):
    command = [sys.executable, "-m", "manyclass", "serve", str(model), "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=model.parent) as process:
        try:
            line = process.stderr.readline()
            found = re.search(r"http://127\.0\.0\.1:(\d+)/v1/models/([\w-]+)", line)
            assert found, line
            yield Client(process, int(found[1]), found[2])
        finally:
            process.kill()
