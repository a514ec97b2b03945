"""Starting a contestant's process, talking to it, and ending it."""

import json
import os
import queue
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from racing.rows import Row

ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")}
_CYANURE_LOG = re.compile(r"Epoch: (\d+), primal objective: ([^,]+),.* time: ([\d.]+)")
_CHORE = 600  # Seconds for anything that is not timed.


class Entrant(NamedTuple):
    library: str
    solver: str = "auto"
    dtype: str = "float32"

    @property
    def name(self) -> str:
        solver = [self.solver] if self.library == "scikit-learn" else []
        return " ".join([self.library, *solver, *[self.dtype] * (self.dtype != "float32")])


class Overtime(Exception):
    """The process did not answer in the time that it had."""


class Crashed(Exception):
    """The process ended. The argument is the last thing that it said."""


class Lane:
    def __init__(self, folder: Path, row: Row, entrant: Entrant, most_bytes: int) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self._weights_file = Path(self._scratch.name, "weights.npy")
        self._orders = [str(folder.resolve()), row, *entrant, most_bytes, str(self._weights_file)]
        self._process: subprocess.Popen | None = None
        self._resting: float | None = None
        self.megabytes: float | None = None  # The peak of the last measured fit, over its data.

    def __enter__(self) -> "Lane":
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        self._scratch.cleanup()

    def start(self) -> None:
        if self._process:
            return
        path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._process = subprocess.Popen(
            [sys.executable, "-m", "racing.runner", json.dumps(self._orders)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(path)},
        )
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._last_words = "killed"
        threading.Thread(target=_relay, args=(self._process.stdout, self._lines)).start()
        self.hear()

    def stop(self) -> None:
        if self._process:
            self._read_peak()
            self._process.kill()
            self._process.wait()
            self._process.stdin.close()
            self._process = None

    def tell(self, **order) -> None:
        print(json.dumps(order), file=self._process.stdin, flush=True)

    def hear(self, seconds: float = _CHORE) -> dict:
        """The next answer, or the next line of Cyanure's log."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                line = self._lines.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                self.stop()
                raise Overtime from None
            if line is None:
                self.stop()
                raise Crashed(self._last_words)
            if line.startswith("{"):
                return json.loads(line)
            if found := _CYANURE_LOG.search(line):
                return dict(
                    zip(("n_iter", "mean", "seconds"), map(float, found.groups()), strict=True)
                )
            self._last_words = line.strip() or self._last_words

    def measure_memory(self) -> None:
        """Of the next fit."""
        self.start()
        self.tell(do="forget_peak")
        self.hear()
        self._resting = self._status("VmRSS")

    def fit(self, limit: float = _CHORE, **settings) -> dict:
        """The fit's seconds, as ``ended``, and manyclass's ``gap``. Then ask for the weights."""
        self.start()
        self.tell(do="fit", settings=settings)
        answer = self.hear(limit)
        self._read_peak()
        self.tell()
        self.hear()
        return answer

    def weights(self) -> np.ndarray:
        return np.load(self._weights_file)

    def _read_peak(self) -> None:
        if self._resting is not None and (peak := self._status("VmHWM")) is not None:
            self.megabytes = peak - self._resting
        self._resting = None

    def _status(self, field: str) -> float | None:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        found = re.search(rf"{field}:\s*(\d+) kB", status)
        return int(found[1]) * 1024 / 1e6 if found else None


def _relay(stream, lines: queue.SimpleQueue) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(None)
