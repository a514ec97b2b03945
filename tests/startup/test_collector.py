import subprocess
import sys

PROGRAM = """
import gc, weakref
from manyclass._core.collector import skip_imported_objects
skip_imported_objects()
import asyncio, unittest
assert gc.get_freeze_count() > 0

class Cycle:
    def __init__(self): self.itself = self

first = weakref.ref(Cycle())
for _ in range(20_000): Cycle()
assert first() is None
"""


def test_imports_are_skipped_and_later_cycles_are_still_collected():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
