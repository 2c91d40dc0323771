"""Errors that name a mistake in what the caller gave."""


class UsageError(ValueError):
    """A model, backbone or class description that cannot be used as given."""


class UnreadableImage(UsageError):
    """Bytes that are no image, or an image past the limits."""
