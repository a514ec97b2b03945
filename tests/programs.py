"""Programs that some tests run, and that pip does not install."""

import os
import shutil

import pytest


def find_program(*names):
    return next(filter(None, map(shutil.which, names)), None)


def skip_for_lack_of(what, remedy):
    """CI installs every program, so there a missing one is a failure."""
    stop = pytest.fail if os.environ.get("MANYCLASS_REQUIRE_PROGRAMS") else pytest.skip
    stop(f"needs {what}: {remedy}")
