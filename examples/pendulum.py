"""Optimal control: swing a pendulum upright with a motor that is too weak to lift it directly."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_gd as gd

dt, steps, strongest = 0.2, 50, 0.5  # gravity's torque is 1 at its largest


def swing(torques):
    angle, speed, angles = 0.0, 0.0, []
    for torque in torques:
        speed = speed + dt * (torque - np.sin(angle))
        angle = angle + dt * speed
        angles.append(angle)
    return np.stack(angles), speed


def J(torques):
    angles, speed = swing(torques)
    return 100 * ((angles[-1] - np.pi) ** 2 + speed**2) + dt * np.sum(torques**2)


time = dt * np.arange(1, steps + 1)
fit = gd.minimize(J, -0.3 * np.sin(time), bounds=(-strongest, strongest))
angles, speed = swing(fit.theta)
print(f"{fit.reason}\nIt ends at {np.degrees(angles[-1]):.1f}°, with speed {speed:.3f}")

figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
top.plot(time, np.degrees(angles))
top.axhline(180, color="gray", linestyle=":")
top.set(ylabel="angle (degrees)", title="It swings back to gather speed, then up")
bottom.step(time, fit.theta)
bottom.set(xlabel="time", ylabel="torque")
figure.savefig("pendulum.png")
print("Saved pendulum.png")
