"""A kernel rule chooses its own bandwidth, and reads handwritten digits."""

from time import perf_counter

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from kernelrules import KernelRuleClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

start = perf_counter()
rule = KernelRuleClassifier().fit(X_train, y_train)
accuracy = rule.score(X_test, y_test)
seconds = perf_counter() - start

tried = rule.loo_results_
best = tried["loss"].argmin()
unit = "times each pixel's spread" if tried["scaled"][best] else "grey levels"
print(f"Trained on {len(X_train):,} images of {X.shape[1]} pixels.")
print(f"Leave-one-out chose a bandwidth of {tried['bandwidth'][best]:.3g} {unit}.")
print(f"Accuracy on {len(X_test)} unseen images: {accuracy:.1%}, in {seconds:.2f} s in all.")
