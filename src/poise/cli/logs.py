def fit() -> None:
    """Placeholder."""


def replay() -> None:
    """Placeholder."""
