"""The array code asks of CuPy only what CuPy has, and the stand-in notices if it does not."""

import ast
import re
from operator import attrgetter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import gpusel
from gpusel.backend import NUMPY, CupyBackend, choose_backend, on_device
from tests.standin import MOST_LOOPED, USAGE, StandIn, keywords_of, memory_limit


def _uses_of_xp():
    """Each `xp.name` in the package, reached by a test or not, and the keywords that it gets."""
    for path in Path(gpusel.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            used = node.func if isinstance(node, ast.Call) else node
            if not isinstance(used, ast.Attribute):
                continue
            if found := re.fullmatch(r"(?:[\w.]+\.)?xp\.([\w.]+)", ast.unparse(used)):
                keywords = {keyword.arg for keyword in getattr(node, "keywords", ())} - {None}
                yield f"{path.name}:{node.lineno}", found[1], keywords


def test_every_array_function_and_keyword_exists_in_cupy(cupy):
    uses = list(_uses_of_xp())
    assert ("linalg.svd", {"full_matrices"}) in [use[1:] for use in uses]
    for where, name, keywords in uses:
        real = attrgetter(name)(cupy)
        if keywords and (known := keywords_of(real)) is not None:
            assert keywords <= known, f"{where}: {name}"


def test_what_the_back_end_asks_of_the_device_exists(cupy):
    # This module is read, since importing it takes cuBLAS.
    path = Path(cupy.__file__).parents[1] / "cupyx/scipy/linalg/_solve_triangular.py"
    module = ast.parse(path.read_text(encoding="utf-8"))
    (solve,) = (node for node in module.body if getattr(node, "name", "") == "solve_triangular")
    assert {"trans", "check_finite"} <= {argument.arg for argument in solve.args.args}
    assert {"attributes", "compute_capability", "id", "mem_info"} <= set(dir(cupy.cuda.Device))
    assert {"free_bytes", "used_bytes", "get_limit"} <= set(dir(cupy.get_default_memory_pool()))


@pytest.mark.parametrize(
    ("limit", "used", "free"), [(0, 100, 80_500), (2000, 400, 1600), (1 << 30, 400, 80_500)]
)
def test_blocks_are_sized_within_the_pool_s_limit(limit, used, free, cupy, monkeypatch):
    megabyte = 1 << 20
    pool = mock.create_autospec(cupy.cuda.MemoryPool, instance=True)
    pool.get_limit.return_value, pool.used_bytes.return_value = limit * megabyte, used * megabyte
    pool.free_bytes.return_value = 500 * megabyte
    monkeypatch.setattr(cupy, "get_default_memory_pool", lambda: pool)
    monkeypatch.setattr(cupy.cuda, "Device", lambda: mock.Mock(mem_info=(80_000 * megabyte, 0)))
    assert CupyBackend().block_cells() * 8 * 16 == free * megabyte


@pytest.mark.parametrize(
    "wrong",
    [
        "np.asarray(a)",
        "np.sqrt(a)",
        "a + np.ones(3)",
        "a.__setitem__(slice(None), np.ones(3))",
        "[0, 1, 2][a.argmax()]",
        "a.tolist()",
        "a.max(initial=0)",
        "xp.sum(a, where=a > 0)",
        "xp.add(a, a, out=a, where=a > 0)",
        "xp.add(a, [1, 2, 3])",
        "xp.where(True, a, a)",
        "xp.minimum.at(a, xp.arange(3), a)",
        "xp.nested_iters",
    ],
)
def test_the_stand_in_refuses_what_cupy_would_not_do(wrong, cupy):
    eval(wrong, {"np": np, "xp": np, "a": np.arange(3.0)})
    with pytest.raises((TypeError, AttributeError)):
        eval(wrong, {"np": np, "xp": StandIn().xp, "a": StandIn().asarray(np.arange(3.0))})


@pytest.mark.parametrize(
    ("name", "shape", "looped"),
    [
        ("qr", (7, 5, 3), 7),
        ("svd", (7, 32, 32), 0),
        ("svd", (7, 33, 2), 7),
        ("eigh", (7, 40, 40), 0),
    ],
)
def test_the_stand_in_counts_what_cupy_factorises_one_by_one(name, shape, looped):
    function = getattr(StandIn().xp.linalg, name)
    before = USAGE.factorisations
    function(StandIn().xp.ones(shape))
    assert USAGE.factorisations - before == looped


def test_the_stand_in_refuses_a_long_loop():
    xp = StandIn().xp
    with pytest.raises(AssertionError, match="would loop"):
        xp.linalg.qr(xp.ones((MOST_LOOPED + 1, 3, 2)))


# These hold for the real CuPy too, which `ci/gpu` shows.


@pytest.mark.parametrize("name", ["cholesky", "inv"])
def test_a_singular_matrix_raises_nothing_and_spoils_no_other(name, device):
    matrices = np.array([[[4.0, 2.0], [2.0, 5.0]], [[-1.0, 1.0], [1.0, -1.0]]])
    found = device.to_host(getattr(device.xp.linalg, name)(device.asarray(matrices)))
    np.testing.assert_allclose(found[0], getattr(np.linalg, name)(matrices[0]))
    assert not np.isfinite(found[1]).all()


def test_an_array_takes_up_memory_while_any_view_of_it_lives(device):
    megabyte = 1 << 17  # cells
    with memory_limit(device, 8 * 3 * megabyte):
        before = device.block_cells()
        view = device.xp.zeros(2 * megabyte)[:1]
        assert device.block_cells() == pytest.approx(before / 3, rel=0.01)
        with pytest.raises(MemoryError):
            device.xp.zeros(2 * megabyte)
        del view
        assert device.xp.zeros(2 * megabyte).size == 2 * megabyte


def test_arrays_on_a_device_choose_its_back_end(device):
    array = device.asarray(np.arange(3.0))
    assert on_device(array)
    assert not on_device(np.arange(3.0))
    assert type(choose_backend(None, [1.0], array)) is type(device)
    assert NUMPY.asarray(array).tolist() == [0.0, 1.0, 2.0]
