"""Every error that qarith raises on purpose."""

__all__ = ["DomainError", "FormatError", "QarithError", "UnsupportedError"]


class QarithError(Exception):
    """The base of qarith's errors."""


class DomainError(QarithError, ValueError):
    """An argument has the wrong type, shape or range."""


class UnsupportedError(QarithError):
    """The runtime refuses this, leaves it undefined or was never measured on it; or qarith lacks it."""


class FormatError(QarithError):
    """A file is missing, unreadable, damaged or ambiguous."""
