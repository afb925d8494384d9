"""The library's messages name options as Python has them. This gives them as flags."""

import re

# The options whose flag is not their name with hyphens.
_FLAG_OF = {
    "address_columns": "--address-column",
    "block_m": "--block",
    "book_columns": "--book-column",
    "cell_m": "--cell",
    "guides": "--guide",
    "max_age_days": "--max-age",
    "max_distance_m": "--max-distance",
    "n_jobs": "--jobs",
    "radius_m": "--radius",
}
# The calls whose keyword has a flag of its own.
_FLAG_OF_CALL = {
    "`gk.AddressBook(frame, columns=)`": "--book-column",
    "`book.match(frame, columns=)`": "--address-column",
}
# Keywords of the estimators for which the jobs and the command line have other options.
_INSTEAD_OF = {"monotonic": "--rises-with or --falls-with", "sample_weight": "--population"}
_QUOTED = re.compile(r"`(?:[\w.]+\((?P<call>[^`]*=[^`]*)\)|(?P<plain>[a-z_]+=[^`]*))`")
_KEYWORD = re.compile(r"""([a-z_]+)=('[^']*'|"[^"]*"|\[[^\]]*\]|\{[^}]*\}|[^,]*)""")
_TEXT = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,\[\]]+)""")


def as_flags(message: str) -> str:
    """The message with each quoted keyword, or call with keywords, as flags.

    Examples
    --------
    >>> as_flags("Set `decimal='comma'`, `max_distance_m=` or `preserve_means=False`.")
    'Set --decimal comma, --max-distance or --no-preserve-means.'
    >>> as_flags("Use `gk.with_location(frame, lat=, lon=)`.")
    'Use --lat --lon.'
    """

    def flags(quoted: re.Match[str]) -> str:
        keywords = _KEYWORD.findall(quoted["call"] or quoted["plain"])
        return _FLAG_OF_CALL.get(quoted[0]) or " ".join(_flag(*keyword) for keyword in keywords)

    return _QUOTED.sub(flags, message)


def keyword_of(name: str) -> str:
    """The keyword for the command's argument `name`, such as `n_jobs` for `jobs`."""
    flag = "--" + name.replace("_", "-")
    return next((keyword for keyword, own in _FLAG_OF.items() if own == flag), name)


def _flag(name: str, value: str) -> str:
    flag = (_FLAG_OF | _INSTEAD_OF).get(name, "--" + name.replace("_", "-"))
    if value == "False":
        return f"--no-{flag[2:]}"
    if value in ("", "True", "[...]", "...") or value.startswith("{"):
        return flag
    words = ["".join(found) for found in _TEXT.findall(value)] or ["none"]
    return " ".join([flag, *(f"'{word}'" if " " in word else word for word in words)])
