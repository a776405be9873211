"""The update rules race down Rosenbrock's valley."""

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
for name, fit in fits.items():
    print(f"{name:14} cost {fit.cost:8.1e}   converged: {fit.converged}")

figure = gd.plot(fits)
figure.axes[0].set(xscale="log", xlim=(1, None), ylim=(1e-16, 1e3))
figure.savefig("race.png")
print("Saved race.png")
