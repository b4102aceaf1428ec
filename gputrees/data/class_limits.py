"""How many classes a fit takes, so that an id or a quantity given as y is refused before it costs hours."""

MOST_CLASSES = 10_000
FEW_CLASSES = 100  # that are never refused
MOST_CLASS_ROWS = 200_000_000  # classes times rows; in boosting each costs about 30 bytes
MOST_BOOSTED_CLASSES = 2000
LEAST_BOOSTED_ROWS = 5  # in the average class


def check_classes(classes: int, limit: int = MOST_CLASSES, where: str = "") -> None:
    if classes > (limit := max(limit, FEW_CLASSES)):
        raise ValueError(
            f"y has {classes} classes, over the limit of {limit}{where}. Is it an id, or a quantity for a regressor?"
        )


def check_class_rows(classes: int, rows: int, method: str) -> None:
    """For a method that works on every class for every row."""
    check_classes(classes, MOST_CLASS_ROWS // rows, f" for {method} on {rows} rows")


def check_boosted_classes(classes: int, rows: int) -> None:
    limit = min(MOST_BOOSTED_CLASSES, rows // LEAST_BOOSTED_ROWS, MOST_CLASS_ROWS // rows)
    check_classes(classes, limit, f" for boosting on {rows} rows")
