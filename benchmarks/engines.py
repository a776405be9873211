"""Each engine's NumPy-like module, its own array type, and its fastest way to a derivative."""

import operator
import types

import numpy as np


def namespace(module, **extra):
    return types.SimpleNamespace(**{"zero": 0.0, **{name: getattr(module, name) for name in NAMES}, **extra})


NAMES = ["abs", "amax", "arange", "cos", "diag", "exp", "linalg", "log", "logaddexp", "max", "mean", "sqrt"]
NAMES += ["sum", "tanh", "where"]


class Ours:
    def __init__(self, compiled):
        from scipy import linalg, special

        import tinygrad_gd as gd

        self.gd, self.wrap = gd, gd.jit if compiled else lambda f: f
        self.xp = namespace(
            np,
            gammaln=special.gammaln,
            sparse_dot=lambda X, w: X @ w,
            solve_lower=lambda L, y: linalg.solve_triangular(L, y, lower=True),
        )

    def bind(self, name, J, args):
        f = self.wrap(getattr(self.gd, name)(J))
        return lambda: f(*args)


class Jax:
    def __init__(self):
        import jax
        import jax.scipy as sp

        jax.config.update("jax_enable_x64", True)
        self.jax = jax
        self.xp = namespace(
            jax.numpy,
            gammaln=sp.special.gammaln,
            sparse_dot=operator.matmul,
            solve_lower=lambda L, y: sp.linalg.solve_triangular(L, y, lower=True),
        )

    def array(self, x):
        from jax.experimental import sparse

        return sparse.BCOO.from_scipy_sparse(x) if hasattr(x, "tocoo") else self.jax.numpy.asarray(x)

    def bind(self, name, J, args):
        jax, args = self.jax, [self.array(x) for x in args]

        def hvp(theta, v, *data):
            return jax.jvp(lambda t: jax.grad(J)(t, *data), (theta,), (v,))[1]

        f = jax.jit(hvp if name == "hvp" else getattr(jax, "jacfwd" if name == "jacobian" else name)(J))
        if name == "value_and_grad":
            return lambda: ((both := f(*args))[0], both[1].block_until_ready())
        return lambda: f(*args).block_until_ready()


class Torch:
    def __init__(self, compiled):
        import torch

        self.torch, self.compiled = torch, compiled
        self.xp = namespace(
            torch,
            zero=torch.zeros((), dtype=torch.float64),
            gammaln=torch.lgamma,
            sparse_dot=operator.matmul,
            solve_lower=lambda L, y: torch.linalg.solve_triangular(L, y[:, None], upper=False),
        )

    def array(self, x):
        if hasattr(x, "tocoo"):
            return self.torch.sparse_csr_tensor(x.indptr, x.indices, x.data, x.shape)
        return self.torch.from_numpy(x)

    def bind(self, name, J, args):
        torch, (theta, *data) = self.torch, map(self.array, args)
        if self.compiled:
            torch.compiler.reset()
            f = torch.compile(torch.func.grad_and_value(J), dynamic=False, fullgraph=True)
            return lambda: f(theta, *data)[::-1]
        theta.requires_grad_()

        def value_and_grad():
            cost = J(theta, *data)
            return cost.detach(), torch.autograd.grad(cost, theta)[0]

        return value_and_grad


class Autograd:
    def __init__(self):
        import autograd
        import autograd.numpy as anp
        from autograd.scipy import linalg, special

        self.autograd = autograd
        self.xp = namespace(
            anp,
            gammaln=special.gammaln,
            sparse_dot=None,  # it has none
            solve_lower=lambda L, y: linalg.solve_triangular(L, y, lower=True),
        )

    def bind(self, name, J, args):
        f = self.autograd.value_and_grad(J)
        return lambda: f(*args)


class Casadi:
    def __init__(self):
        import casadi

        self.xp = casadi

    def bind(self, name, J, args):
        """The graph is built at the first call, as ours is. Buffers are CasADi's fastest way to be called."""
        casadi, (theta,), ready = self.xp, args, []
        results = np.zeros(1), np.zeros(len(theta))

        def value_and_grad():
            if not ready:
                t = casadi.SX.sym("t", len(theta))
                cost = J(t)
                function = casadi.Function("f", [t], [cost, casadi.gradient(cost, t)])
                buffer, run = function.buffer()
                buffer.set_arg(0, memoryview(theta))
                for k, result in enumerate(results):
                    buffer.set_res(k, memoryview(result))
                ready.extend([run, buffer, function])
            ready[0]()
            return results

        return value_and_grad


ENGINES = {
    "gd.jit": lambda: Ours(compiled=True),
    "gd": lambda: Ours(compiled=False),
    "jax.jit": Jax,
    "torch.compile": lambda: Torch(compiled=True),
    "PyTorch": lambda: Torch(compiled=False),
    "autograd": Autograd,
    "CasADi": Casadi,
    **dict.fromkeys(["scikit-learn", "SciPy", "micrograd"], lambda: None),
}
