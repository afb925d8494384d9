"""The decimal mark, as users name it. This module imports nothing heavy."""

from geoknn.errors import InputError

_DECIMAL_WORDS = {"point": ".", "dot": ".", "comma": ","}


def decimal_mark(word: str | None) -> str | None:
    """The decimal mark that a user named, as a character."""
    mark = word and _DECIMAL_WORDS.get(word.lower(), word)
    if mark not in (None, ".", ","):
        raise InputError(f"`decimal=` takes 'point' or 'comma', not '{word}'.")
    return mark
