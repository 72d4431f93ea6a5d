"""The one error that users are meant to see."""


class InputError(ValueError):
    """The data, a file or a setting cannot be used. The message says which, and what to do."""
