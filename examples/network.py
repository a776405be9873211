"""A small neural network tells two spirals apart. It trains by Adam, and stops early on held-out points."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_gd as gd

random = np.random.default_rng(0)
turn, y = random.uniform(0.5, 7, 800), random.choice([-1, 1], 800)
X = (y * turn * np.array([np.cos(turn), np.sin(turn)])).T / 3 + 0.12 * random.normal(size=(800, 2))


def score(net, X):
    return np.tanh(X @ net["W"] + net["b"]) @ net["v"]


def J(net, X, y):
    return np.mean(np.logaddexp(0, -y * score(net, X)))


start = {"W": random.normal(size=(2, 24)), "b": random.normal(size=24), "v": np.zeros(24)}
train, held = (X[:600], y[:600]), (X[600:], y[600:])
fit = gd.minimize(
    J, start, data=train, validation=held, patience=20, optimizer=gd.optim.Adam(0.03), batch_size=50, seed=0
)
accuracy = np.mean(np.sign(score(fit.theta, held[0])) == held[1])
print(f"{fit.reason}\nHeld-out accuracy: {accuracy:.1%}")

grid = np.stack(np.meshgrid(*2 * [np.linspace(-2.8, 2.8, 200)]), axis=-1)
plt.contourf(grid[..., 0], grid[..., 1], np.tanh(score(fit.theta, grid) / 2), cmap="coolwarm", alpha=0.4)
plt.scatter(*X.T, c=y, cmap="coolwarm", s=8)
plt.gca().set(aspect="equal", title="What the network has learnt")
plt.savefig("network.png")
print("Saved network.png")
