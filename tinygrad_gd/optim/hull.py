"""The shortest weighted mean of a growing set of vectors, by Lawson and Hanson's non-negative least squares.

With a 1 under each vector, making the columns of A, the weights w ≥ 0 minimise ‖A w − (0, …, 0, 1)‖. The
columns in use are kept as an orthonormal basis, so that one comes or goes in a few matrix-vector products.
"""

from __future__ import annotations

import numpy as np

from .layout import Vector

MOST_AT_KINK = 2000  # parameters. The gradients that are gathered there take memory like their square
TRIES = 3  # columns that may come into use for each vector that is added


class Hull:
    def __init__(self, first: Vector, room: int) -> None:
        """There is `room` for that many vectors."""
        self.unit, self.longest, self.count = np.linalg.norm(first) or 1.0, 0.0, 0
        self.columns, self.weights = np.zeros((room, len(first) + 1)), np.zeros(0)
        self.used: list[int] = []  # the columns that `weights` are of
        most = min(room, len(first) + 1)
        self._basis, self._mix = np.zeros((most, len(first) + 1)), np.zeros((most, most))
        self.add(first)

    @property
    def basis(self) -> Vector:
        """Orthonormal rows, equal to mix @ columns[used]."""
        return self._basis[: len(self.used)]

    @property
    def mix(self) -> Vector:
        return self._mix[: len(self.used), : len(self.used)]

    def add(self, vector: Vector) -> None:
        self.columns[self.count] = np.append(vector / self.unit, 1)
        self.count, self.longest = self.count + 1, max(self.longest, float(np.linalg.norm(vector)))
        for _ in range(TRIES):
            miss = -self.basis[:, -1] @ self.basis
            miss[-1] += 1
            wish = self.columns[: self.count] @ miss  # how much each column would help
            wish[self.used] = 0
            if not (wish.max() > 1e-15 and self._enter(int(wish.argmax()))):
                break
            while not np.all((best := self.basis[:, -1] @ self.mix) > 0):
                # Move towards the best weights until one of them reaches zero, and drop its column.
                shares = np.where(best > 0, np.inf, self.weights / np.maximum(self.weights - best, 1e-300))
                self.weights = self.weights + shares.min() * (best - self.weights)
                self._leave(int(shares.argmin()))
            self.weights = best
        mean = self.weights @ self.columns[self.used]
        self.shortest: Vector = mean[:-1] / mean[-1] * self.unit

    def _enter(self, index: int) -> bool:
        """Gram-Schmidt, twice. A column that adds no direction is left out."""
        k, rest, along = len(self.used), self.columns[index], np.zeros(len(self.used))
        for _ in range(2):
            more = self.basis @ rest
            rest, along = rest - more @ self.basis, along + more
        length = np.linalg.norm(rest)
        if k == len(self._basis) or not length > 1e-13 * np.linalg.norm(self.columns[index]):
            return False
        self._basis[k], self._mix[:k, k] = rest / length, 0
        self._mix[k, : k + 1] = np.append(-along @ self.mix, 1) / length
        self.used, self.weights = [*self.used, index], np.append(self.weights, 0)
        return True

    def _leave(self, j: int) -> None:
        """Reflect the basis so that only its last row involves column j, and drop that row."""
        normal = self.mix[:, j] / np.linalg.norm(self.mix[:, j])
        normal[-1] += np.copysign(1, normal[-1])
        for matrix in self.basis, self.mix:
            matrix -= np.outer(normal / abs(normal[-1]), normal @ matrix)
        self.mix[:, j], self.used[j], self.weights[j] = self.mix[:, -1], self.used[-1], self.weights[-1]
        self.used, self.weights = self.used[:-1], self.weights[:-1]
