"""The update rules race down Rosenbrock's valley."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_gd as gd
from tinygrad_gd import optim


def valley(t):
    return (1 - t[0]) ** 2 + 100 * (t[1] - t[0] ** 2) ** 2


racers = {
    "plain descent": optim.GradientDescent(0.001),
    "Nesterov": optim.GradientDescent(0.0005, momentum=0.95, nesterov=True),
    "AdaGrad": optim.AdaGrad(0.5),
    "RMSProp": optim.RMSProp(0.003),
    "Adam": optim.Adam(0.05),
    "L-BFGS": optim.LBFGS(),
    "Newton": optim.Newton(),
}
fits = {name: gd.minimize(valley, [-1.2, 1], optimizer=racer, steps=3000) for name, racer in racers.items()}

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
grid = np.meshgrid(np.linspace(-1.6, 1.4, 200), np.linspace(-0.5, 1.7, 200))
left.contour(*grid, valley(grid), np.geomspace(0.1, 1000, 9), colors="lightgray", linewidths=0.7)
for name, fit in fits.items():
    print(f"{name:14} cost {fit.cost:8.1e}   converged: {fit.converged}")
    left.plot(*fit.history.theta.T, linewidth=1)
    right.loglog(fit.history.step[1:], np.maximum(fit.history.cost[1:], 1e-16), linewidth=1, label=name)
left.plot(1, 1, "k*")
left.set(xlabel="t[0]", ylabel="t[1]", title="The paths")
right.set(xlabel="step", ylabel="cost", title="The costs")
right.legend(loc="lower left")
figure.savefig("race.png")
