"""Workers start from any script, whether or not it guards its main code."""

import subprocess
import sys

SCRIPT = """
import sys
from manyclass._cluster.local import local_client
print("begun", flush=True)
main = sys.modules["__main__"]
def answer(): return 42
with local_client(1) as client:
    print(client.submit(answer).result(), sys.modules["__main__"] is main)
"""


def test_a_script_without_a_guard_runs_once(write):
    command = [sys.executable, write(SCRIPT, "script.py")]
    assert subprocess.check_output(command, text=True, timeout=120) == "begun\n42 True\n"
