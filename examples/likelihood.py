"""A likelihood of your own, with standard errors: Weibull lifetimes, some of which outlast the study."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_gd as gd

random = np.random.default_rng(0)
life, follow_up = 3.0 * random.weibull(1.6, 300), random.uniform(1, 6, 300)
time, failed = np.minimum(life, follow_up), life <= follow_up


def negative_log_likelihood(p, time, failed):
    log_hazard = np.log(p["shape"] / time) + p["shape"] * np.log(time / p["scale"])
    return np.sum((time / p["scale"]) ** p["shape"] - failed * log_hazard)


fit = gd.minimize(negative_log_likelihood, {"shape": 1, "scale": 1}, data=(time, failed), bounds=(1e-6, None))
errors = fit.standard_errors("nll")
for name, value in fit.theta.items():
    print(f"{name} = {value:.3f} ± {errors[name]:.3f}")

grid = np.linspace(0.01, 6, 100)


def survival(p):
    return np.exp(-((grid / p["scale"]) ** p["shape"]))


curve, band = survival(fit.theta), 1.96 * fit.standard_errors("nll", of=survival)
plt.fill_between(grid, curve - band, curve + band, alpha=0.3, label="95% band")
plt.plot(grid, curve, label="fitted")
plt.plot(grid, survival({"shape": 1.6, "scale": 3.0}), "k:", label="true")
plt.gca().set(xlabel="time", ylabel="share surviving", title="A Weibull fit to censored lifetimes")
plt.legend()
plt.savefig("likelihood.png")
print("Saved likelihood.png")
