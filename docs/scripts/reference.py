"""Write docs/reference.md from the docstrings: python docs/scripts/reference.py"""

import inspect
import re
from pathlib import Path

import tinygrad_gd as gd


def signature(thing):
    """Names and defaults, without the annotations."""
    if inspect.isclass(thing) and (issubclass(thing, BaseException) or thing.__name__ in RESULTS):
        return ""
    found = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


RESULTS = {"Fit", "History", "Progress", "Rule"}  # users are given these, and don't call them


def markdown(docstring):
    """A NumPy-style docstring as Markdown."""
    intro, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.M)
    parts = [intro.replace("::\n\n", "").strip()]
    for title, body in zip(rest[::2], rest[1::2]):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
            continue
        entries = re.findall(r"^(\S.*)\n?((?:    .*\n?)*)", body, re.M)
        items = [f"- `{head}`{': ' if text else ''}{' '.join(text.split())}" for head, text in entries]
        parts += [f"**{title}**", "\n".join(items)]
    return "\n\n".join(parts)


def members(kind):
    for name, member in vars(kind).items():
        if not name.startswith("_") and (callable(member) or hasattr(member, "__get__")) and member.__doc__:
            call = signature(member) if inspect.isfunction(member) else ""
            summary = inspect.cleandoc(member.__doc__).split("\n\n")[0]
            yield f"- `.{name}{call}`: {' '.join(summary.split())}"


def page():
    parts = ["# Reference", "Generated from the docstrings. The examples assume:"]
    parts.append("```python\nimport numpy as np\n\nimport tinygrad_gd as gd\n```")
    for prefix, module in ("gd", gd), ("gd.optim", gd.optim):
        parts.append(f"## `{prefix}`")
        for name in sorted(module.__all__, key=str.lower):
            thing = getattr(module, name)
            if inspect.ismodule(thing) or (module is not gd and name in gd.__all__):
                continue
            parts += [f"### {name}", f"`{prefix}.{name}{signature(thing)}`", markdown(thing.__doc__)]
            if name in ("Tensor", *RESULTS):
                parts.append("\n".join(members(thing)))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    (Path(__file__).parents[1] / "reference.md").write_text(page(), "utf-8")
