"""An LMS adaptive filter learns an echo. LMS is stochastic descent, a sample at a time, in order."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_gd as gd

random = np.random.default_rng(0)
echo = np.exp(-np.arange(16) / 5) * np.cos(np.arange(16))
sound = random.normal(size=3000)
recent = np.lib.stride_tricks.sliding_window_view(sound, 16)[:, ::-1]  # each row: the last 16 samples
heard = recent @ echo + 0.02 * random.normal(size=len(recent))


def J(taps, recent, heard):
    return np.mean((recent @ taps - heard) ** 2) / 2


lms = gd.optim.GradientDescent(lr=0.005)
fit = gd.minimize(
    J, np.zeros(16), data=(recent, heard), optimizer=lms, batch_size=1, sampling="ordered", epochs=1
)
print(f"Largest error in a tap: {np.max(abs(fit.theta - echo)):.4f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.semilogy(np.convolve(2 * fit.history.cost, np.ones(30) / 30, "valid"))
left.set(xlabel="sample", ylabel="squared error, averaged over 30", title="The echo fades")
right.plot(echo, "o", label="echo")
right.plot(fit.theta, "x", label="learnt")
right.set(xlabel="delay", title="The filter's taps")
right.legend()
figure.savefig("lms_filter.png")
print("Saved lms_filter.png")
