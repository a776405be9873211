"""`einsum`, `tensordot` and the other products of arrays. All come down to matmul, multiply and sum."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Value
from ..core.op import as_tensor
from ..core.table import implements
from ..errors import InputError
from .arithmetic import converted
from .diagonals import diagonal
from .products import dot, factors

Labels = list[Any]  # one for each axis. The axes under "..." are numbered from the right: -1, -2, ...
Term = tuple[Value, Labels]


def _arranged(term: Term, *groups: Labels) -> Value:
    """The array with one axis for each group of labels. A label that it lacks has length 1."""
    x, labels = term
    lengths = dict(zip(labels, x.shape))
    x = x.transpose([labels.index(k) for group in groups for k in group if k in lengths])
    return x.reshape([math.prod(lengths.get(k, 1) for k in group) for group in groups])


def _summed(term: Term, needed: Labels) -> Term:
    x, labels = term
    axes = tuple(axis for axis, k in enumerate(labels) if k not in needed)
    return (x.sum(axes, x.dtype) if axes else x), [k for k in labels if k in needed]


def _contract(a: Term, b: Term, needed: Labels) -> Term:
    """The product of two terms, summed over the labels that are not `needed`."""
    a, b = _summed(a, needed + b[1]), _summed(b, needed + a[1])
    left, right = [k for k in a[1] if k not in b[1]], [k for k in b[1] if k not in a[1]]
    both = [k for k in a[1] if k in b[1]]
    batch, inner = [k for k in both if k in needed], [k for k in both if k not in needed]
    if not inner or (batch and not (left and right)):  # no matrix product is worth making
        labels = a[1] + right
        x, y = (_arranged(term, *[[k] for k in labels]) if term[1] else term[0] for term in (a, b))
        return _summed((x * y, labels), needed)
    x, y = (
        _arranged(a, *filter(None, [batch, left, inner])),
        _arranged(b, *filter(None, [batch, inner, right])),
    )
    lengths = dict(zip(a[1] + b[1], a[0].shape + b[0].shape))
    return (x @ y).reshape([lengths[k] for k in batch + left + right]), batch + left + right


def _parse(arguments: Sequence[Any]) -> tuple[list[Term], Labels]:
    """The terms and the labels of the result, from either way of calling einsum."""
    if isinstance(arguments[0], str):
        inputs, arrow, result = arguments[0].replace(" ", "").partition("->")
        if not re.fullmatch(r"([a-zA-Z,]|\.\.\.)*", inputs + result):
            raise InputError(f"Can't read the subscripts {arguments[0]!r}. Write them like 'ij,jk->ik'.")
        *lists, last = [
            [... if k == "." else k for k in text.replace("...", ".")]
            for text in (*inputs.split(","), result)
        ]
        arrays, output = arguments[1:], last if arrow else None
    else:
        lists, output = list(arguments[1::2]), arguments[-1] if len(arguments) % 2 else None
        arrays = arguments[: 2 * len(lists) : 2]
    if output is None:
        uses = Counter(k for labels in lists for k in labels if k is not ...)
        output = [..., *sorted(k for k in uses if uses[k] == 1)]

    def spelled(labels: Labels, width: int) -> Labels:
        return [j for k in labels for j in (range(-width, 0) if k is ... else [k])]

    tensors = factors(*arrays)
    widths = [x.ndim - len(labels) + 1 if ... in labels else 0 for x, labels in zip(tensors, lists)]
    terms = [(x, spelled(labels, width)) for x, labels, width in zip(tensors, lists, widths)]
    fits = len(lists) == len(tensors) and all(x.ndim == len(labels) for x, labels in terms)
    result_labels = spelled(output, max(widths, default=0))
    present = {k for _, labels in terms for k in labels}
    if not fits or len(present & set(result_labels)) != len(result_labels) or any(widths) > (... in output):
        raise InputError(
            f"The subscripts don't fit arrays of shapes {[x.shape for x in tensors]}. "
            "Give each axis one label, and use each label of the result once."
        )
    return terms, result_labels


def _tidied(x: Value, labels: Labels, lengths: dict[Any, int]) -> Term:
    """The term without its broadcast axes, and with the diagonal taken where a label repeats."""
    if any(n not in (1, lengths[k]) for k, n in zip(labels, x.shape)):
        raise InputError(f"In einsum, axes with the same label differ in length. Check the shape {x.shape}.")
    labels = [k for k, n in zip(labels, x.shape) if n == lengths[k]]
    x = x.reshape([lengths[k] for k in labels])
    for k in labels:
        if labels.count(k) > 1:
            pair = [axis for axis, label in enumerate(labels) if label == k][:2]
            x, labels = diagonal(x, 0, *pair), [j for i, j in enumerate(labels) if i not in pair] + [k]
    return x, labels


@implements(np.einsum)
def einsum(*arguments: Any, optimize: Any = False, dtype: Any = None) -> Value:
    terms, output = _parse(arguments)
    sizes = [(k, n) for x, labels in terms for k, n in zip(labels, x.shape)]
    lengths = dict(sorted(sizes, key=lambda pair: pair[1] != 1))  # a length of 1 gives way to any other
    # Part of the sum may be over a mask or small integers alone, and must not be taken in their dtype.
    dtype = np.result_type(*[x.dtype for x, _ in terms]) if dtype is None else dtype
    terms = [_tidied(converted(x, dtype), labels, lengths) for x, labels in terms]

    def needed(pair: tuple[int, ...]) -> Labels:
        return output + [k for i, (_, labels) in enumerate(terms) if i not in pair for k in labels]

    def size(pair: tuple[int, ...]) -> int:
        return math.prod(lengths[k] for k in {*terms[pair[0]][1], *terms[pair[1]][1]} & {*needed(pair)})

    while len(terms) > 1:  # whatever `optimize` says, the pair with the smallest product goes first
        i, j = min(itertools.combinations(range(len(terms)), 2), key=size)
        terms[i] = _contract(terms[i], terms[j], needed((i, j)))
        del terms[j]
    return _arranged(_summed(terms[0], output), *[[k] for k in output])


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    a, b = factors(a, b)
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalize_axis_tuple(first, a.ndim), normalize_axis_tuple(second, b.ndim)
    if [a.shape[k] for k in first] != [b.shape[k] for k in second]:
        raise InputError(f"Axes {first} of {a.shape} don't match axes {second} of {b.shape}. Check `axes`.")
    left = list(range(a.ndim))
    right = [first[second.index(k)] if k in second else a.ndim + k for k in range(b.ndim)]
    return _contract((a, left), (b, right), [k for k in left + right if k not in first])[0]


@implements(np.inner)
def inner(a: Value, b: Value) -> Value:
    a, b = factors(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer, np.linalg.outer)
def outer(a: Value, b: Value) -> Value:
    return as_tensor(a).reshape(-1)[:, None] * as_tensor(b).reshape(-1)


@implements(np.vdot)
def vdot(a: Value, b: Value) -> Value:
    return as_tensor(a).reshape(-1).conj() @ as_tensor(b).reshape(-1)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Value, b: Value, *, axis: int = -1) -> Value:
    a, b = factors(a, b)
    a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise InputError(
            f"Vectors of lengths {a.shape[-1]} and {b.shape[-1]} have no dot product. Check `axis`."
        )
    products = a.conj() * b
    return products.sum(-1, products.dtype)


implements(np.linalg.matmul)(lambda a, b: as_tensor(a) @ b)
if hasattr(np, "matvec"):  # new in NumPy 2.2
    implements(np.matvec)(lambda a, v: (a @ as_tensor(v)[..., None])[..., 0])
    implements(np.vecmat)(lambda v, a: (as_tensor(v).conj()[..., None, :] @ a)[..., 0, :])


@implements(np.kron)
def kron(a: Value, b: Value) -> Value:
    a, b = factors(a, b)
    pairs = list(itertools.zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))[::-1]
    a, b = a.reshape([k for m, _ in pairs for k in (m, 1)]), b.reshape([k for _, n in pairs for k in (1, n)])
    return (a * b).reshape([m * n for m, n in pairs])


@implements(np.cross, np.linalg.cross)
def cross(a: Value, b: Value, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Value:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = factors(a, b)
    u, v = list(np.moveaxis(a, axisa, 0)), list(np.moveaxis(b, axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise InputError(f"A cross product needs 2 or 3 components, not {len(u)} and {len(v)}. Check `axis`.")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = [*u, 0], [*v, 0]
    return np.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Value]) -> Value:
    if len(arrays) == 2:
        return dot(*arrays)
    terms: list[Term] = [(as_tensor(x), [k, k + 1]) for k, x in enumerate(arrays)]
    if len(terms) < 2 or any(a.shape[-1] != b.shape[0] for (a, _), (b, _) in itertools.pairwise(terms)):
        raise InputError(f"Shapes {[x.shape for x, _ in terms]} don't form a chain of matrices. Check them.")
    for end in (0, -1):  # the first and the last may be vectors
        if terms[end][0].ndim == 1:
            del terms[end][1][end]
    return einsum(*itertools.chain.from_iterable(terms))
