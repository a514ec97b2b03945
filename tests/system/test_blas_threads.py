"""Limits on BLAS that overlap leave it as it was, in whatever order they end."""

import itertools
import subprocess
import sys

import threadpoolctl

PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from manyclass._numerics.threads import blas_threads

def counts():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

with ThreadPoolExecutor(1) as setter:
    setter.submit(threadpoolctl.threadpool_limits, 3).result()
usual, threads = counts(), [ThreadPoolExecutor(1) for _ in range(3)]
for homes in (threads, threads[:1] * 3):
    for order in ORDERS:
        limits = [blas_threads(1) for _ in homes]
        for home, limit in zip(homes, limits):
            home.submit(limit.__enter__).result()
        for k in order:
            assert counts() == {1} or not IS_SHARED, (order, k)
            homes[k].submit(limits[k].__exit__, None, None, None).result()
        assert counts() == usual, order
        with blas_threads(1):
            assert counts() <= {1}
"""


def test_every_order_restores_the_threads():
    """In a process of its own, since other tests' libraries keep threads too."""
    layers = {pool.get("threading_layer") for pool in threadpoolctl.threadpool_info()}
    orders = list(itertools.permutations(range(3)))
    program = f"ORDERS, IS_SHARED = {orders}, {'pthreads' in layers}\n{PROGRAM}"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
