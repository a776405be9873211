"""`scipy.special`. Each rule is the local derivative, `rule(out, *inputs)`, accurate in the tails."""

from . import bessel, gamma, gaussian, incomplete, information, softmax, transcendental  # noqa: F401
