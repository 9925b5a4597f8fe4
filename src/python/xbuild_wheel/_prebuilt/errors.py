"""The outcome of a look-up that is no error."""


class Unavailable(Exception):
    """No prebuilt wheel can be had, so the sdist is compiled. The text says why, for the user."""
