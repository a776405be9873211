"""`Rotation`, kept as its matrices."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy.spatial import transform

from ...core.graph import Value
from .calls import inexact, stands_for, unsupported

# v @ _CROSS, reshaped, is the matrix of the cross product with v.
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)


class Rotation:
    def __init__(self, matrix: Value) -> None:
        self.matrix = matrix

    def as_matrix(self) -> Value:
        return self.matrix.copy()

    def inv(self) -> Rotation:
        return Rotation(self.matrix.swapaxes(-1, -2))

    def apply(self, vectors: Any, inverse: bool = False) -> Value:
        return _apply(self, vectors, inverse)

    def __mul__(self, other: Any) -> Rotation:
        return Rotation(self.matrix @ other.as_matrix())

    def __getitem__(self, index: Any) -> Rotation:
        return Rotation(self.matrix[index])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"Rotation.{name}", "Work with `.as_matrix()`.")


def _turn(v: Value, linear: Value, square: Value) -> Rotation:
    """I + linear K + square K², where K is the cross product with v."""
    cross = (v @ _CROSS).reshape(*v.shape[:-1], 3, 3)
    return Rotation(np.eye(3) + linear[..., None] * cross + square[..., None] * (cross @ cross))


@stands_for(transform.Rotation.from_rotvec)
def from_rotvec(rotvec: Any, degrees: bool = False) -> Rotation:
    v = inexact(rotvec) * (np.pi / 180 if degrees else 1)
    squared = np.sum(v * v, -1, keepdims=True)
    small = squared < 1e-6  # the angle has no derivative at 0, but Rodrigues' coefficients have a series
    angle = np.sqrt(np.where(small, 1, squared))
    linear = np.where(small, 1 - squared / 6 + squared**2 / 120, np.sin(angle) / angle)
    square = np.where(small, 0.5 - squared / 24 + squared**2 / 720, 2 * (np.sin(angle / 2) / angle) ** 2)
    return _turn(v, linear, square)


@stands_for(transform.Rotation.from_quat)
def from_quat(quat: Any, *, scalar_first: bool = False) -> Rotation:
    q = np.roll(inexact(quat), -1, -1) if scalar_first else inexact(quat)
    scale = 2 / np.sum(q * q, -1, keepdims=True)
    return _turn(q[..., :3], scale * q[..., 3:], scale)


@stands_for(transform.Rotation.from_euler)
def from_euler(seq: str, angles: Any, degrees: bool = False) -> Rotation:
    angles = np.atleast_1d(inexact(angles))
    transform.Rotation.from_euler(seq, np.zeros(angles.shape))  # SciPy checks the axes
    angles = angles if angles.shape[-1] == len(seq) else angles[..., None]
    axes = np.eye(3)[["xyz".index(letter) for letter in seq.lower()]]
    turns = [from_rotvec(angles[..., k, None] * axis, degrees) for k, axis in enumerate(axes)]
    return functools.reduce(Rotation.__mul__, turns if seq.isupper() else turns[::-1])


@stands_for(transform.Rotation.apply)
def _apply(rotation: Any, vectors: Any, inverse: bool = False) -> Value:
    matrix = (rotation.inv() if inverse else rotation).as_matrix()
    return (matrix @ inexact(vectors)[..., None])[..., 0]
