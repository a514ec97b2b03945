import numpy as np
import pandas as pd
import pytest

import manyclass


def _tickets(n_rows, classes, seed):
    """Each class has words of its own, and shares some with its neighbour and some with all."""
    rng, rows = np.random.default_rng(seed), []
    for k in rng.choice(classes, n_rows):
        words = [f"Topic{k}x{rng.integers(6)}", f"topic{k}x{rng.integers(6)}"]
        words += [f"area{k // 2}y{rng.integers(3)}", *(f"w{j}" for j in rng.integers(300, size=4))]
        channel, amount = f"desk{k if rng.random() < 0.5 else 0}", round(k % 3 + rng.normal(), 2)
        rows.append((" ".join(rng.permutation(words)) + "?", channel, amount, f"team{k:02}"))
    return pd.DataFrame(rows, columns=["text", "channel", "amount", "label"])


@pytest.fixture(scope="session")
def tickets():
    return _tickets


@pytest.fixture(scope="session")
def router(tmp_path_factory):
    """The path of a model of the first eight classes."""
    path = tmp_path_factory.mktemp("after") / "router.model"
    manyclass.train(_tickets(500, range(8), 0), path, text="text")
    return path
