"""The refusal of a y that has so many classes that it can only be a mistake."""

#: Large sets have 1,000 classes (ImageNet) to about 4,000 (Chinese characters). At the limit an SVM
#: has 50 million pairs to solve, and 80 kB of coefficients for each row.
MOST_CLASSES = 10_000


def check_class_count(n_classes: int) -> None:
    """Raise a ValueError if a model for each class, or each pair of them, is out of reach."""
    if n_classes > MOST_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and the limit is {MOST_CLASSES:,}. If y is an ID or a "
            "quantity, pass the column of labels or use a regressor. Otherwise merge rare classes, "
            "or use KernelRuleClassifier."
        )
