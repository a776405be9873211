"""What several test files need: the shared folder, and finite differences."""

import contextlib
import functools
import importlib.util
import os
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def shared(path):
    """A file in ../shared. Without that folder the test, or the whole module, skips; in CI it fails."""
    if not (SHARED / path).exists():
        if os.environ.get("REQUIRE_SHARED"):
            pytest.fail(f"../shared/{path} is missing")
        pytest.skip(f"needs ../shared/{path}, which is not part of the project", allow_module_level=True)
    return SHARED / path


@functools.cache
def shared_module(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, shared(path))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def central_difference(function, x, h=1e-6):
    """d function / dx, shaped as the result followed by x."""
    x = np.asarray(x, float)
    steps = h * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = [(np.asarray(function(x + step)) - np.asarray(function(x - step))) / (2 * h) for step in steps]
    return np.stack(slopes, axis=-1).reshape(slopes[0].shape + x.shape)


def hdf5_file(kind, folder):
    """An open file, if that is the kind of store under test. h5py has no wheel for the newest Python."""
    if kind != "hdf5":
        return contextlib.nullcontext()
    return pytest.importorskip("h5py").File(folder / "data.h5", "w")
