"""Similarities to landmarks as features: one landmark, three by hand, and many that are fitted.

Usage: python examples/landmarks.py [folder for the pictures]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_moons

from kernelrules import LandmarkFeatures, LandmarkSVC
from kernelrules.plot import plot_boundary

LANDMARKS = np.array([[3, 5], [7, 6], [6, 1]])
x1, x2 = np.meshgrid(np.linspace(0, 10, 201), np.linspace(-1, 9, 201))
plane = np.column_stack([x1.ravel(), x2.ravel()])

figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.9), sharey=True, layout="constrained")
for ax, sigma in zip(axes, [0.5, 1, 2], strict=True):
    feature = LandmarkFeatures(landmarks=LANDMARKS[:1], sigma=sigma).fit_transform(plane)
    shades = ax.contourf(x1, x2, feature.reshape(x1.shape), np.linspace(0, 1, 11), cmap="Blues")
    ax.set(title=f"σ = {sigma}", xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
    ax.label_outer()
figure.colorbar(shades, ax=axes, label="$f_1$: similarity to (3, 5)")
figure.savefig(Path(*sys.argv[1:2], "landmark_feature.png"), dpi=90)

by_hand = LandmarkSVC.from_coefficients(LANDMARKS, coef=[1, 1, 0], intercept=-0.5, sigma=1.0)
scores = by_hand.decision_function(plane).reshape(x1.shape)
figure, ax = pyplot.subplots(figsize=(5.8, 4.6), layout="constrained")
shades = ax.contourf(x1, x2, scores, np.linspace(-0.55, 0.55, 12), cmap="coolwarm")
ax.contour(x1, x2, scores, [0], colors="black")
ax.plot(*LANDMARKS.T, "k+")
for number, point in enumerate(LANDMARKS, 1):
    ax.annotate(f"$l_{number}$", point, xytext=(5, 3), textcoords="offset points")
ax.set(title="Class 1 is inside the black lines", xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
figure.colorbar(shades, label="score: $-0.5 + f_1 + f_2$", ticks=[-0.5, 0, 0.5])
figure.savefig(Path(*sys.argv[1:2], "landmark_scores.png"), dpi=90)

X, y = make_moons(300, noise=0.2, random_state=0)
X_test, y_test = make_moons(2000, noise=0.2, random_state=1)
accuracies = []
figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
for ax, count in zip(axes, [2, 4, 20], strict=True):
    model = LandmarkSVC(landmarks=count, selection="kmeans", sigma=0.6, C=10, random_state=0)
    accuracies.append(model.fit(X, y).score(X_test, y_test))
    print(f"{count} landmarks: {accuracies[-1]:.3f}")
    plot_boundary(model, X, y, resolution=200, ax=ax)
    ax.set(title=f"{count} landmarks\ntest accuracy {accuracies[-1]:.2f}")
    ax.label_outer()
figure.savefig(Path(*sys.argv[1:2], "landmark_counts.png"), dpi=90)
