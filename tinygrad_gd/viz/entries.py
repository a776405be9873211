"""A node and a backward step as a reader meets them. What is costly is worked out when it is asked for."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np

from ..core.backprop import fit
from ..core.graph import Node, Shape, Value, evaluate
from ..core.op import Elementwise
from ..errors import Line
from .sites import Site
from .summaries import op_name, shorten, summary, without_modules, written

Kind = Literal["parameter", "data", "constant", "inner", "cost"]
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class Entry:
    """One node of a story."""

    name: str | None = None  # the user's: "residual", "sigma2[t]"; for a constant even "2 * m"
    path: str | None = None  # for a parameter or data, how J's arguments reach it: "theta['W']"
    turn = 0  # 1, 2, ... among entries that share a name, as in a loop
    whole = True  # False for a step inside one call of the user's, such as the mean inside np.var
    part = 0  # its number among the steps of such a call
    role = 0  # shared by the entries that do the same job in each round of a loop
    grad: Value = None  # d cost / d self; None where no gradient arrives

    def __init__(self, index: int, node: Node, kind: Kind, inputs: list[Entry], site: Site) -> None:
        self.index, self.node, self.kind, self.inputs, self.site = index, node, kind, inputs, site
        self.arrivals: list[Step] = []  # the steps whose contributions add up to `grad`

    def __repr__(self) -> str:
        return f"<{self.id} {self.kind} {self.label}>"

    @property
    def id(self) -> str:
        return f"n{self.index}"

    @property
    def value(self) -> Value:
        return evaluate(self.node)

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def line(self) -> Line | None:
        return self.site.line

    @property
    def op(self) -> str:
        return op_name(self.node)

    @property
    def label(self) -> str:
        """What to call it: its name, else the expression that made it, else its value."""
        return self._label(3)

    @property
    def formula(self) -> str:
        """Its own op on the labels of its inputs: "prediction - y"."""
        return self._formula(3) if self.inputs else self.label

    def _label(self, depth: int) -> str:
        if self.name is not None:
            return self.name + (str(self.turn).translate(_SUBSCRIPTS) if self.turn else "")
        if not self.inputs:
            return summary(self.value)
        if depth and len(text := self._formula(depth - 1)) <= 40 and "…" not in text:
            return text
        if self.whole and self.site.text:
            return shorten(without_modules(self.site.text), 40)
        return f"{self.op}(…)"

    def _formula(self, depth: int) -> str:
        if self.site.by_label and self.site.text and self.whole and self.op == "index":
            return self.site.text
        return written(self.node, [source._label(depth) for source in self.inputs[:8]])


class Step:
    """One use of the chain rule: from `entry` back to `source`, which is its input number `position`."""

    def __init__(self, index: int, entry: Entry, position: int, upstream: Value, flow: Any) -> None:
        self.index, self.entry, self.position, self.upstream = index, entry, position, upstream
        self.source, self._flow = entry.inputs[position], flow
        self.source.arrivals.append(self)
        self.arrival = len(self.source.arrivals)  # it is the 1st, 2nd, ... contribution to its source

    def __repr__(self) -> str:
        return f"<step {self.index}: {self.entry.label} to {self.source.label}>"

    @functools.cached_property
    def local(self) -> Value:
        """d entry / d source, entry by entry. None where the rule is no product: matmul, index, reshape."""
        node = self.entry.node
        if not isinstance(node.op, Elementwise):
            return None
        with np.errstate(all="ignore"):
            return node.op.local(self.position, node, evaluate(node), [*map(evaluate, node.inputs)])

    @functools.cached_property
    def product(self) -> Value:
        """Upstream × local, before any broadcasting is summed away."""
        flow = self._flow
        return (flow if type(flow) is tuple else flow.join([flow], self.source.node, ()))[0]

    @functools.cached_property
    def contribution(self) -> Value:
        """What the source receives, in its own shape."""
        with np.errstate(all="ignore"):
            return fit((self.product, None), self.source.node)[0]

    @property
    def summed(self) -> Shape:
        """The axes of `product` along which the source was broadcast, and which are summed away."""
        shape, own = np.shape(self.product), self.source.shape
        extra = len(shape) - len(own)
        return tuple(k for k, n in enumerate(shape) if k < extra or n != own[k - extra])

    @property
    def total(self) -> Value:
        """The source's gradient so far: this contribution and those before it."""
        with np.errstate(all="ignore"):
            return sum(step.contribution for step in self.source.arrivals[: self.arrival])
