"""The disk cache never serves code that was made from other source, or for another processor."""

import ast
import logging
import os
import shutil
import subprocess
import sys
import tempfile

import numba
import numpy as np
import platformdirs
import pytest

from manyclass._numerics import jit, kernel_cache, source_keys
from manyclass._numerics.source_keys import PACKAGE

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs users and permissions")


def test_the_key_follows_every_import_that_python_would():
    for path in PACKAGE.rglob("*.py"):
        text, modules = path.read_bytes(), set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                modules |= {node.module, *(f"{node.module}.{name.name}" for name in node.names)}
            elif isinstance(node, ast.Import):
                modules |= {name.name for name in node.names}
        places = [PACKAGE.parent.joinpath(*module.split(".")) for module in modules]
        files = {f for place in places for f in (place.with_suffix(".py"), place / "__init__.py")}
        assert set(filter(os.path.isfile, files)) <= set(source_keys._imported_files(text)), path


def adder(amount):
    def add(value):
        return value + amount

    return add


def test_the_key_covers_what_a_kernel_closes_over():
    helpers = [jit.helper(adder(amount)) for amount in (1, 2)]
    values = [1, 2, 1.0, (1, 2), np.arange(2000), np.arange(2000) % 1000 + 1, *helpers]
    keys = {source_keys.source_key(adder(value)) for value in values}
    assert len(keys - {None}) == len(values)
    assert source_keys.source_key(adder(1)) in keys
    assert source_keys.source_key(adder(object())) is None


def test_a_file_that_changed_while_the_process_ran_is_not_cached(tmp_path):
    (path := tmp_path / "late.py").write_text(text := "def f(): return 1")
    exec(compile(text, path, "exec"), names := {})
    assert source_keys.source_key(names["f"]) is None


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path / "manyclass"


def is_compiled(function, value=1) -> bool:
    kernel = jit.kernel(function)
    assert kernel(value) == function(value)
    return not kernel._cache_hits


def test_each_signature_has_a_file_and_a_damaged_one_is_replaced(folder):
    assert [is_compiled(adder(3), value) for value in (1, 1.5, 1, 1.5)] == [1, 1, 0, 0]
    for path, size in zip(sorted(folder.iterdir()), (0, 3000), strict=True):
        path.write_bytes(path.read_bytes()[:size])
    assert [is_compiled(adder(3), value) for value in (1, 1.5, 1, 1.5)] == [1, 1, 0, 0]


def test_only_old_code_of_other_sources_is_removed(folder):
    is_compiled(adder(1))
    os.utime(old := next(folder.iterdir()), (0, 0))
    is_compiled(adder(1), 1.5)
    assert old.exists()
    is_compiled(adder(2))
    assert not old.exists()
    assert len(list(folder.iterdir())) == 2


def test_compiling_is_announced_once(folder, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("manyclass.jit"), "disabled", False)
    kernel_cache.say_once.cache_clear()
    with caplog.at_level(logging.INFO, "manyclass"):
        assert is_compiled(adder(1))
        assert is_compiled(adder(2))
    assert caplog.text.count("compiling") == 1


@posix_only
def test_a_temporary_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    private = kernel_cache._private_folder(create=True)
    assert private.parent == tmp_path
    private.chmod(0o777)
    assert kernel_cache._private_folder(create=True) is None
    private.rmdir()
    private.symlink_to(tmp_path)
    assert kernel_cache._private_folder(create=True) is None


OUTER = """
from manyclass._numerics.jit import kernel
from manyclass.middle import inner
@kernel
def outer(): return inner()
"""
INNER = """
from manyclass._numerics.jit import helper
from manyclass.constants import ANSWER
@helper
def inner(): return ANSWER
"""
# Root may write anywhere, so it takes the part of a user once it has imported everything.
PROGRAM = """
import os, sys
from manyclass.outer import outer
if sys.argv[1:] and os.getuid() == 0:
    import numba; numba.njit(lambda: 1)(); os.setuid(65534)
print(outer(), "cached" if outer._cache_hits else "compiled")
"""


@pytest.fixture
def install():
    """A copy of the package with one kernel more, and a way to run that kernel."""
    with tempfile.TemporaryDirectory() as root:
        os.chmod(root, 0o755)  # noqa: PTH101
        package = type(PACKAGE)(root, "manyclass")
        shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
        for name, text in {"outer": OUTER, "middle": INNER, "constants": "ANSWER = 1"}.items():
            (package / f"{name}.py").write_text(text)
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}

        def run(*words, **environment):
            command = [sys.executable, "-B", "-c", PROGRAM, *words]
            environment = kept | {"PYTHONPATH": root} | environment
            return subprocess.check_output(command, env=environment, text=True).strip()

        yield package, run


def test_an_edit_two_files_away_recompiles_and_an_unrelated_one_does_not(install):
    package, run = install
    assert run() == "1 compiled"
    (package / "bounds.py").write_text("")
    assert run() == "1 cached"
    (package / "constants.py").write_text("ANSWER = 2")
    assert run() == "2 compiled"


@posix_only
def test_a_read_only_install_caches_even_without_a_home(install):
    package, run = install
    (scratch := package.with_name("tmp")).mkdir()
    scratch.chmod(0o1777)
    package.chmod(0o555)
    places = {"HOME": str(package / "nowhere"), "TMPDIR": str(scratch)}
    assert [run("as a user", **places) for _ in range(2)] == ["1 compiled", "1 cached"]
    assert len(list(scratch.glob("manyclass-kernels-*/*.bin"))) == 1


def test_a_read_only_install_uses_the_home_folder(tmp_path, monkeypatch):
    (tmp_path / "package").write_text("Nothing can be made inside a file, even by root.")
    monkeypatch.setattr(kernel_cache, "PACKAGE", tmp_path / "package")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "package" / "cache"))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "home")
    assert [is_compiled(adder(1)) for _ in range(2)] == [True, False]
    assert len(list((tmp_path / "home").iterdir())) == 1


def test_processors_that_share_a_folder_do_not_share_code(folder, monkeypatch):
    assert is_compiled(adder(1))
    codegen = jit.kernel(adder(1)).targetctx.codegen()
    system, processor, features = codegen.magic_tuple()
    for other in ((system, "another", features), (system, processor, features + ",-avx2")):
        monkeypatch.setattr(codegen, "magic_tuple", lambda other=other: other)
        assert [is_compiled(adder(1)) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("step", ["import", "attach", "load", "save", "arguments"])
def test_kernels_compile_without_a_cache_that_numba_has_broken(step, folder, caplog, monkeypatch):
    def broken(*_):
        raise AttributeError("changed in this release")

    assert step == "save" or is_compiled(adder(1))
    if step == "import":
        monkeypatch.delitem(sys.modules, kernel_cache.__name__)
        monkeypatch.setitem(sys.modules, "numba.core.runtime", object())
    else:
        owner, name, value = {
            "attach": (kernel_cache.KernelCache, "__init__", broken),
            "load": (kernel_cache.CompileResult, "_rebuild", broken),
            "save": (kernel_cache.CompileResult, "_reduce", broken),
            "arguments": (kernel_cache.KernelCache, "_load", lambda self: None),
        }[step]
        monkeypatch.setattr(owner, name, value)
    monkeypatch.setattr(logging.getLogger("manyclass.jit"), "disabled", False)
    kernel_cache.say_once.cache_clear()
    with caplog.at_level(logging.INFO, "manyclass"):
        assert [is_compiled(adder(1)) for _ in range(2)] == [True, True]
    assert caplog.text.count("does not work with Numba") == 1
