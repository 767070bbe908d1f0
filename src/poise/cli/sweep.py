def sweep() -> None:
    """Placeholder."""
