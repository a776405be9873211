"""Fit a line by batch descent, by stochastic descent, and with nothing to tune."""

import numpy as np

import tinygrad_gd as gd

random = np.random.default_rng(0)
x = random.normal(size=2000)
y = 4 + 3 * x + random.normal(size=2000)


def J(theta, x, y):
    return np.mean((theta[0] + theta[1] * x - y) ** 2) / 2


start = [0, -1]
print("Gradient at the start:", gd.grad(J)(start, x, y))

batch = gd.minimize(J, start, data=(x, y), optimizer=gd.optim.GradientDescent(lr=0.1), steps=200)
decaying = gd.optim.GradientDescent(lr=gd.optim.InverseTimeDecay(0.1, decay=0.05))
stochastic = gd.minimize(J, start, data=(x, y), optimizer=decaying, batch_size=20, epochs=50, seed=0)
default = gd.minimize(J, start, data=(x, y))
for name, fit in ("Batch descent", batch), ("Stochastic descent", stochastic), ("The default", default):
    print(f"\n{name}: y = {fit.theta[0]:.4f} + {fit.theta[1]:.4f} x\n{fit}")

figure = gd.plot({"batch": batch, "stochastic, 20 rows a step": stochastic})
figure.axes[0].set(xscale="log", xlim=(20, None), title="Stochastic descent needs fewer rows")
figure.savefig("fit_line.png")
print("\nSaved fit_line.png")
