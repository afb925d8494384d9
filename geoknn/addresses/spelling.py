"""When one word is a slip of the fingers for another."""

from collections.abc import Iterable

from rapidfuzz.distance import OSA

_LONG_WORD = 10
_END_LENGTH = 5


def slips(typed: str, word: str) -> int:
    """How many slips turn `word` into `typed`; 0 if they are the same, or too unlike to tell.

    The shorter a word, the likelier that a change makes another name: Oak and Oar, Pine and Vine.
    """
    edits = OSA.distance(typed, word, score_cutoff=2)
    if edits > 2 or min(len(typed), len(word)) < 2 or not (typed + word).isalpha():
        return 0
    same_start = typed[0] == word[0]
    if edits == 2:
        return 2 if same_start and len(word) >= _LONG_WORD else 0
    if set(typed) == set(word) and (len(typed) != len(word) or sorted(typed) == sorted(word)):
        return edits  # letters exchanged or doubled
    return edits if len(word) >= (4 if same_start else 7) else 0


def is_doubtful(typed: str, word: str) -> bool:
    """Whether a slip is of a kind that often makes another name: Hill and Hall, Main and Maine."""
    short, long = sorted((typed, word), key=len)
    if len(short) == len(long):
        return (len(word) <= 4 or typed[0] != word[0]) and sorted(typed) != sorted(word)
    return len(short) <= 4 and long[:-1] == short and long[-1] not in ("s", short[-1])


class Speller:
    """Finds the words of a list that a typed word may be a slip for.

    Two words one edit apart are equal once each has lost at most a letter, so each word is filed
    under those remains. Two edits mostly spare one end of a long word.
    """

    def __init__(self, words: Iterable[str]) -> None:
        self._words_with: dict[str, str] = {}
        words_with = self._words_with
        for word in filter(str.isalpha, words):
            for key in _remains(word) + (_ends(word) if len(word) >= _LONG_WORD else []):
                words_with[key] = f"{words_with[key]} {word}" if key in words_with else word

    def near(self, typed: str) -> dict[str, int]:
        """Each such word, with its number of slips."""
        return self._filed(typed, _remains(typed)) or self._filed(typed, _ends(typed))

    def _filed(self, typed: str, keys: list[str]) -> dict[str, int]:
        words = " ".join(filter(None, map(self._words_with.get, keys))).split()
        return {word: count for word in set(words) if (count := slips(typed, word))}


def _remains(word: str) -> list[str]:
    return [word[:at] + word[at + 1 :] for at in range(len(word) + 1)]


def _ends(word: str) -> list[str]:
    return [f"{word[:_END_LENGTH]}*", f"*{word[-_END_LENGTH:]}"]
