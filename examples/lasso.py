"""The lasso recovers a signal of 200 entries, 8 of them not zero, from 60 noisy measurements."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_gd as gd

random = np.random.default_rng(0)
signal = np.zeros(200)
signal[random.choice(200, 8, replace=False)] = random.choice([-1, 1], 8) * random.uniform(1, 2, 8)
A = random.normal(size=(60, 200))
measured = A @ signal + 0.05 * random.normal(size=60)


def J(x, A, measured):
    return np.mean((A @ x - measured) ** 2) / 2


fit = gd.minimize(J, np.zeros(200), data=(A, measured), l1=0.03)
print(
    f"{np.sum(fit.theta == 0)} entries are exactly zero; largest error {np.max(abs(fit.theta - signal)):.3f}"
)

plt.figure(figsize=(9, 4), layout="constrained")
plt.stem(signal, linefmt="lightgray", markerfmt="o", basefmt=" ", label="signal")
plt.plot(fit.theta, "x", color="tab:red", markersize=5, label="recovered")
plt.gca().set(xlabel="entry", title="A sparse signal from 60 measurements")
plt.legend()
plt.savefig("lasso.png")
print("Saved lasso.png")
