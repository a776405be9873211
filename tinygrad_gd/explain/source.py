"""A derivation as a Python module. Its `gradient` refuses arguments for which it would be wrong."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..capture.nests import Structure
from ..viz.story import Story
from .definitions import definitions, literal
from .derivation import Derivation, Graph
from .formula import length_text, statements
from .layout import Layout
from .notation import Notation
from .problem import Problem, is_literal, signature
from .repeats import unmarked
from .solvers import solver_definitions
from .terms import Term

_OTHER_BRANCH = 'raise ValueError("This formula holds for another branch of the cost. Explain it here.")'
_IMPORTS = {
    r"\bspecial\.": "from scipy import special",
    r"(?<![\w.])linalg\.": "from scipy import linalg",
    r"\bscipy\.": "import scipy",
}


def as_source(derivation: Derivation) -> str:
    layout = Layout(derivation, notation := Notation(code=True))
    results = iter([_result(root, notation) for root in derivation.gradients])
    call = derivation.story.call
    structure = call.structure if call else (tuple, None, (None,) * len(derivation.gradients))
    structure = None if call is None and len(derivation.gradients) == 1 else structure
    lines = [f"{name} = {text}" for name, text in layout.lines]
    checks = [
        f"if not ({notation.of(condition)}):\n    {_OTHER_BRANCH}" for condition in derivation.conditions
    ]
    body = [
        *_arguments(layout),
        *(f"{name} = {{}}" for name in layout.tables),
        *statements(lines, notation.counter),
        *statements(checks, notation.counter),
        f"return {unmarked(_nested(structure, results))}",
    ]
    function = f"def gradient{_signature(layout)}:\n" + textwrap.indent("\n".join(body), "    ")
    if "np.where(" in function:  # it works out the branch that it drops, too
        function = f'@np.errstate(all="ignore")\n{function}'
    constants = "\n".join(f"{name} = {literal(value)}" for name, value in layout.constants.items())
    done: dict[str, Any] = {}
    helpers = [text for name, own in notation.helpers.items() for text in definitions(name, own, done)]
    for name, recipe in notation.solvers.values():
        nodes = [node for node in derivation.recording.order if node.settings.get("recipe") is recipe]
        helpers += solver_definitions(name, max(nodes, key=lambda n: "wanted" in n.settings), _source_of)
    imports = [line for used, line in _IMPORTS.items() if re.search(used, function)]
    imports = [
        "import numpy as np",
        *imports,
        *(text for text in helpers if text.startswith(("import", "from"))),
    ]
    head = "\n\n".join(filter(None, ["\n".join(dict.fromkeys(imports)), constants]))
    return "\n\n\n".join([head, *(text for text in helpers if text not in imports), function]) + "\n"


def _source_of(story: Story) -> str:
    return as_source(Derivation(Graph(story, None), tidy=False))


def _result(root: Term, notation: Notation) -> str:
    """A float array of the caller's own, even where the formula is a view or a whole number."""
    text = notation.of(root)
    plain = root.head in ("add", "multiply", "matmul", "sum", "scatter", "stack", "concatenate")
    return text if plain and not root.constant else f"np.array({text}, float)" + "[()]" * (not root.shape)


def _nested(structure: Structure, results: Iterator[str]) -> str:
    if structure is None:
        return next(results)
    kind, keys, children = structure
    items = [_nested(child, results) for child in children]
    if keys is not None:
        return "{" + ", ".join(f"{key!r}: {item}" for key, item in zip(keys, items)) + "}"
    return f"[{', '.join(items)}]" if kind is list else f"({', '.join(items)}{',' * (len(items) == 1)})"


def _signature(layout: Layout) -> str:
    problem = layout.derivation.problem
    if problem is None:
        return f"({', '.join(layout.inputs.values())})"
    declared = [
        p.replace(
            annotation=p.empty, default=p.default if p.default is p.empty or is_literal(p.default) else None
        )
        for p in signature(problem.function).parameters.values()
    ]
    named = {p.name for p in declared}
    extra = [name for name in list(problem.arguments)[problem.count :] if name not in named]  # from **kwargs
    declared = [p for p in declared if p.kind is not p.VAR_KEYWORD]
    declared += [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in extra]
    return str(inspect.Signature(declared))


def _arguments(layout: Layout) -> Iterator[str]:
    """Convert the arguments, name their lengths, and check all that the formula takes for granted."""
    derivation = layout.derivation
    kinds = {path: node.dtype.kind for node, path in derivation.recording.inputs.items()}
    names = {path: layout.inputs[term] for term, path in derivation.inputs.items()}
    if derivation.problem is not None:
        yield from _fixed(derivation.problem, set(names))
    for path, name in names.items():
        yield f"{name} = np.asarray({path if derivation.problem else name}{', float' * (kinds[path] == 'f')})"
    for letter, ((path, axis), *_) in derivation.letters.items():
        yield f"{letter.name} = {length_text((names[path], axis))}"
    if any(term.shape for term in derivation.inputs):
        found = ", ".join(f"{name}.shape" for name in layout.inputs.values())
        yield f"if [{found}] != {[term.shape for term in layout.inputs]}:"
        wanted = ", ".join(f"{name} {term.shape}" for term, name in layout.inputs.items())
        yield f'    raise ValueError("This formula holds for the shapes {wanted}.")'


def _fixed(problem: Problem, followed: set[str]) -> Iterator[str]:
    """An argument that J used as a plain Python value is part of the formula, and can't be changed."""
    for path, value in problem.leaves():
        if path in followed:
            continue
        tests = list(_differences(path, value))
        if tests:
            yield f"if {' or '.join(tests)}:"
            yield f"    raise ValueError({f'This formula holds only for the {path} that was explained.'!r})"
        else:
            yield f"# {path!r} is not read: this holds for the {type(value).__name__} that was explained."
    for p in signature(problem.function).parameters.values():
        if p.name not in problem.arguments and p.default is not p.empty:
            yield f"if {p.name} is not None:"
            yield f'    raise ValueError("This formula holds only for the default {p.name}.")'


def _differences(path: str, value: Any) -> Iterator[str]:
    """Tests, of which one is true if `path` doesn't hold `value`. None for an object of unknown kind."""
    if is_literal(value):
        yield f"{path} {'is not' if value is None else '!='} {value!r}"
    elif hasattr(value, "tocsr"):
        for part in ("shape", "indptr", "indices", "data"):
            yield from _differences(f"{path}.tocsr().{part}", np.asarray(getattr(value.tocsr(), part)))
    elif hasattr(value, "__array__") and np.asarray(value).dtype.kind in "biufc":
        yield f"not np.array_equal({path}, {literal(value)}, equal_nan=True)"
    elif hasattr(value, "__array__"):
        yield f"np.asarray({path}).astype(str).tolist() != {np.asarray(value).astype(str).tolist()!r}"
