"""The link from a property to the Lean theorems that it mirrors."""


def mirrors(*names):
    """Record on a test, as `theorems`, the names of the Lean theorems that it mirrors."""

    def record(test):
        test.theorems = (*getattr(test, "theorems", ()), *names)
        return test

    return record
