"""Shorten finished terms as a person would: use identities, multiply out, take common factors, reuse names.

What the user has named is left as it was typed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from ..core.op import OPS
from .algebra import (
    WIDEST,
    Factors,
    add,
    apply,
    broadcast,
    call,
    factors,
    gate,
    multiply,
    plain_sum,
    power,
    product,
    scale,
    split,
    subtract,
    summands,
)
from .arrays import join, matmul, reshape, total, transpose
from .indexing import index, scatter
from .terms import Number, Term, below, make, number, op_of, weight

SIGMOIDS = ("sigmoid", "expit")


def polish(roots: Sequence[Term], named: Sequence[Term], symbols: Sequence[Term] = ()) -> list[Term]:
    """Terms of the same values. They may come to mention the `named` terms, and `symbols` for terms."""
    present = {term: term for term in below([*roots, *named])} | {symbol.data: symbol for symbol in symbols}
    roots = _rewrite(roots, _factored_first, _rebuild)
    roots = _rewrite(roots, lambda term: _identity(term, present), _rebuild)
    for _ in range(2):  # a factor taken out of a sum may cancel, or be common, further out
        roots = _rewrite(roots, _shorter_sum, _rebuild)
    uses = Counter(arg for term in below(roots) for arg in term.args)
    roots = _rewrite(roots, lambda term: _without_minus(term, uses), _replace_args)
    return _with_names(roots, named)


def definition(term: Term, named: Sequence[Term]) -> Term:
    """What a named term stands for, in the names that came before it."""
    unnamed = Term(term.head, term.args, term.data, term.shape)
    return _with_names([unnamed], [other for other in named if other.serial < term.serial])[0]


def _with_names(roots: Sequence[Term], named: Sequence[Term]) -> list[Term]:
    by_base: dict[Term, list[Term]] = {}
    for term in named:
        if term.head == "multiply":
            by_base.setdefault(max(term.args, key=lambda base: base.serial), []).append(term)
    return _rewrite(roots, lambda term: _recognise(term, by_base), _replace_args)


def _rewrite(
    roots: Sequence[Term], rule: Callable[[Term], Term], build: Callable[[Term, list[Term]], Term]
) -> list[Term]:
    new: dict[Term, Term] = {}
    for term in below(roots, lambda term: not term.name):
        result = term if term.name else build(term, [new[arg] for arg in term.args])
        new[term] = result if result.name else broadcast(rule(result), term.shape)
    return [new[root] for root in roots]


def _rebuild(term: Term, args: Sequence[Term]) -> Term:
    """`term` with other args, simplified again."""
    head, data, shape = term.head, term.data, term.shape
    if tuple(args) == term.args:
        return term
    builders: dict[str, Callable[[], Term]] = {
        "add": lambda: add(*args),
        "multiply": lambda: multiply(number(data[0]), *map(power, args, data[1])),
        "broadcast": lambda: args[0],
        "gate": lambda: gate(args[0]),
        "reshape": lambda: reshape(args[0], shape),
        "transpose": lambda: transpose(args[0], data),
        "sum": lambda: total(args[0], *data),
        "matmul": lambda: matmul(args[0], args[1], shape),
        "index": lambda: index(args[0], data, args[1:], shape),
        "scatter": lambda: scatter(args[0], data, args[1:], shape),
        "call": lambda: call(data[0], args, shape, **data[1]),
    }
    return broadcast(builders[head]() if head in builders else make(head, args, data, shape), shape)


def _replace_args(term: Term, args: list[Term]) -> Term:
    return term if tuple(args) == term.args else make(term.head, args, term.data, term.shape)


def _factored_first(term: Term) -> Term:
    """s + s b = s (1 + b) can't be seen any more once s has become 1 - tanh²."""
    hidden = term.head == "add" and any(op_of(split(part)[1]) == "sech_squared" for part in term.args)
    return _collect(term) if hidden else term


def _identity(term: Term, present: dict[Term, Term]) -> Term:
    """Write a function through one that is there already, and put a matrix before its vector."""
    op = op_of(term)
    if op in SIGMOIDS:
        return _known_sigmoid(term, present)
    if op == "sech_squared":
        tanh = apply("tanh", term.args[0])
        return subtract(number(1), power(present.get(tanh, tanh), 2))
    if op != "matmul":
        return term
    left, right = term.args
    if (len(left.shape), len(right.shape)) == (1, 2):
        return matmul(transpose(right), left, term.shape)
    if not term.shape and left.head == "matmul" and not left.name and left.args[0].head == "transpose":
        (A,), u = left.args[0].args, left.args[1]  # (A.T @ u) @ v = u @ A @ v
        return matmul(matmul(u, A, left.shape), right, ())
    return term


def _known_sigmoid(term: Term, present: dict[Term, Term]) -> Term:
    """σ(u) = 1 / (1 + exp(-u)) = 1 - σ(-u). Use the form that has a name, else only one of σ(u) and σ(-u)."""
    u, minus = term.args[0], add(scale(-1, term.args[0]))
    for form in [*_sigmoids(add(u)), _logistic(add(u))]:
        if form.name:
            return form
    for form in [*_sigmoids(minus), _logistic(minus)]:
        if form.name:
            return subtract(number(1), form)
    if any(form in present for form in _sigmoids(minus)):
        return subtract(number(1), apply("sigmoid", minus)) if _is_negative(u) else apply("sigmoid", u)
    return term


def _sigmoids(u: Term) -> list[Term]:
    return [make("call", [u], (OPS[name], {}), u.shape) for name in SIGMOIDS if name in OPS]


def _logistic(u: Term) -> Term:
    return power(add(number(1), apply("exp", add(scale(-1, u)))), -1)


def _is_negative(u: Term) -> bool:
    """True for exactly one of u and -u."""
    leading = min(
        summands(u), key=lambda part: product(1, factors(part)[1]).serial if part.args else part.serial
    )
    return bool(factors(leading)[0].real < 0)


def _shorter_sum(term: Term) -> Term:
    if term.head == "sum" and (inner := term.args[0]).head == "add" and not inner.name:
        apart = add(*(total(broadcast(part, inner.shape), *term.data) for part in inner.args[:WIDEST]))
        return apart if weight(apart) < weight(inner) and len(inner.args) <= WIDEST else term
    if term.head != "add" or len(term.args) > WIDEST:
        return term
    expanded = add(*(piece for part in term.args for piece in _multiplied_out(part)))
    return min(map(_collect, dict.fromkeys([term, expanded])), key=weight)


def _multiplied_out(term: Term, budget: int = 2) -> list[Term]:
    """a (b + c) = a b + a c."""
    coefficient, powers = factors(term)
    for base, p in powers.items():
        if budget and base.head == "add" and p == 1 and not base.name and len(base.args) <= 3:
            rest = product(coefficient, {other: q for other, q in powers.items() if other is not base})
            return [
                piece for part in base.args for piece in _multiplied_out(multiply(rest, part), budget - 1)
            ]
    return [term]


def _collect(term: Term) -> Term:
    """The sum, with what its parts have in common taken out."""
    if term.head != "add" or term.name or len(term.args) > WIDEST:
        return term
    parts = list(term.args)
    for rule in (_common_factor, _common_matrix, _two_branches, _side_by_side):
        if found := rule(parts):
            merged, used = found
            rest = [merged if part is used[0] else part for part in parts if part not in used[1:]]
            return merged if len(rest) == 1 else _collect(add(*rest))
    coefficients = [factors(part)[0] for part in parts]
    common = abs(coefficients[0]) if len(set(map(abs, coefficients))) == 1 else 1
    common = -common if all(c.real < 0 for c in coefficients) else common
    return scale(common, plain_sum([scale(1 / common, part) for part in parts])) if common != 1 else term


Merge = tuple[Term, list[Term]] | None  # a term, and the parts of a sum that it replaces


def _common_factor(parts: list[Term]) -> Merge:
    """a b + a c = a (b + c)."""
    seen = Counter((base, p > 0) for part in parts for base, p in factors(part)[1].items())
    for (base, positive), times in sorted(seen.items(), key=lambda item: (-item[1], -weight(item[0][0]))):
        used = [part for part in parts if (p := factors(part)[1].get(base)) and (p > 0) == positive]
        if times > 1:
            least = min((factors(part)[1][base] for part in used), key=abs)
            inner = add(*(_divided(part, base, least) for part in used))
            merged = multiply(product(1, {base: least}), _collect(inner))
            slack = len(used) == len(parts) or not base.shape  # a scalar may then leave an outer sum
            if weight(merged) < sum(map(weight, used)) + 2 * slack:
                return merged, used
    return None


def _divided(term: Term, base: Term, p: Number) -> Term:
    coefficient, powers = factors(term)
    return product(coefficient, powers | {base: powers[base] - p})


def _common_matrix(parts: list[Term]) -> Merge:
    """A @ u + A @ v = A @ (u + v)."""
    groups: dict[object, list[tuple[Term, Term, Term]]] = {}
    for part in parts:
        coefficient, powers = factors(part)
        arrays = [base for base in powers if base.shape]
        if len(arrays) == 1 and (only := arrays[0]).head == "matmul" and powers.pop(only) == 1:
            inside = multiply(product(coefficient, powers), only.args[1])
            groups.setdefault((only.args[0], inside.shape), []).append((part, only, inside))
    for group in groups.values():
        if len(group) > 1 and not any(only.name for _, only, _ in group):
            inside = _shorter_sum(add(*(inside for _, _, inside in group)))
            return matmul(group[0][1].args[0], inside, group[0][1].shape), [part for part, _, _ in group]
    return None


def _two_branches(parts: list[Term]) -> Merge:
    """[c] a + [not c] b = where(c, a, b)."""
    gated: dict[Term, tuple[Term, Term]] = {}
    for part in parts:
        coefficient, powers = factors(part)
        for base in powers:
            if base.head == "gate":
                rest = product(coefficient, {other: p for other, p in powers.items() if other is not base})
                gated[base.args[0]] = part, rest
    for condition, (part, otherwise) in gated.items():
        opposite = gated.get(condition.args[0]) if op_of(condition) == "invert" else None
        if opposite and opposite[0] is not part:
            return apply("where", condition.args[0], opposite[1], otherwise), [opposite[0], part]
    return None


def _side_by_side(parts: list[Term]) -> Merge:
    """[a, b] + [c, d] = [a + c, b + d]."""
    groups: dict[object, list[Term]] = {}
    for part in parts:
        if part.head in ("stack", "concatenate") and not part.name:
            groups.setdefault((part.head, part.data, *(arg.shape for arg in part.args)), []).append(part)
    for first, *others in groups.values():
        if others:
            columns = zip(first.args, *(other.args for other in others))
            sums = [_shorter_sum(add(*column)) for column in columns]
            return join(first.head, sums, first.data, first.shape), [first, *others]
    return None


def _without_minus(term: Term, uses: Counter[Term]) -> Term:
    """-f(a - b) = f(b - a), for a linear f, unless a - b is needed elsewhere too."""
    coefficient, powers = factors(term)
    for base, p in powers.items():
        chain = [base]
        while chain[-1].head in ("sum", "matmul") and not chain[-1].name:
            chain.append(chain[-1].args[-1])
        own = p == 1 and all(uses[link] == 1 and not link.name for link in chain)
        difference = chain[-1].head == "add" and any(factors(part)[0].real < 0 for part in chain[-1].args)
        if coefficient.real < 0 and own and difference:
            flipped = add(scale(-1, chain[-1]))
            for link in chain[-2::-1]:
                flipped = make(link.head, [*link.args[:-1], flipped], link.data, link.shape)
            return product(
                -coefficient, {flipped if other is base else other: q for other, q in powers.items()}
            )
    return term


def _recognise(term: Term, by_base: dict[Term, list[Term]]) -> Term:
    """Where a product holds a power of one that has a name, use the name."""
    if term.head != "multiply":
        return term
    best = term
    for base in term.args:
        for known in by_base.get(base, ())[:WIDEST]:
            coefficient, powers = factors(best)
            own_coefficient, own = factors(known)
            times = min((powers.get(other, 0) / p for other, p in own.items()), key=abs)
            # All of it must be there: x * y is (x * y * z) / z only where z is not 0.
            if times and times % 1 == 0 and all(powers.get(b, 0) / (times * p) >= 1 for b, p in own.items()):
                rest: Factors = {other: p - times * own.get(other, 0) for other, p in powers.items()}
                rest[known] = rest.get(known, 0) + times
                found = product(coefficient / own_coefficient ** int(times), rest)
                if _effort(found) < _effort(best):
                    best = found
    return best


def _effort(term: Term) -> Number:
    coefficient, powers = factors(term)
    return (abs(coefficient) != 1) + sum(
        weight(base) + (abs(p) != 1) + (p % 1 != 0) for base, p in powers.items()
    )
