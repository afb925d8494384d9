import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoknn.addresses.spelling import Speller, slips
from geoknn.addresses.vocabulary import Vocabulary, languages_of, split_words, word_lists


@pytest.mark.parametrize(
    ("typed", "word", "count"),
    [
        ("eml", "elm", 1),
        ("oakk", "oak", 1),
        ("oar", "oak", 0),
        ("pine", "vine", 0),
        ("montreil", "montreuil", 1),
        ("malsherbe", "malesherbes", 2),
        ("glenwood", "greenwood", 0),
        ("a12", "a21", 0),
    ],
)
def test_slips(typed, word, count):
    assert slips(typed, word) == count


@given(st.text("abc", min_size=2, max_size=12))
def test_speller_finds_every_single_slip(word):
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    edited = {a + letter + b[skip:] for a, b in cuts for letter in ["", *"abz"] for skip in (0, 1)}
    edited |= {a + b[1] + b[0] + b[2:] for a, b in cuts if b[1:]}
    speller = Speller([word])
    for typed in edited:
        assert speller.near(typed).get(word, 0) == slips(typed, word)


@pytest.mark.parametrize("language", list(word_lists()))
def test_word_lists_are_plain_and_give_each_spelling_one_meaning(language):
    words = word_lists()[language]
    assert words.keys() == word_lists()["en"].keys()
    spellings = [
        spelling
        for table in ("types", "directions", "numbers", "abbreviations")
        for word, others in words[table].items()
        for spelling in (word, *others)
    ]
    assert len(spellings) == len(set(spellings))
    assert all(split_words(spelling) == [spelling] for spelling in spellings)


def test_languages_follow_the_streets():
    french, english = ["Rue St Denis", "12 bis av. Foch", "Quai Bourbon"], ["Main St", "Villa Dr"]
    assert languages_of(french) == ["fr"]
    assert languages_of(english) == ["en"]
    assert languages_of(french * 3 + english) == ["fr", "en"]


def test_two_languages_share_an_abbreviation():
    both = Vocabulary(["fr", "en"])
    assert both.standard(["main", "street"]) == both.standard(["main", "st"])
    assert both.standard(["st", "denis"]) == both.standard(["saint", "denis"])


def test_speller_finds_two_slips_at_both_ends_of_a_long_word_unless_it_is_a_word():
    assert Speller(["montparnasse"]).near("mantparnesse") == {"montparnasse": 2}
    assert Speller(["montparnasse", "mantparnesse"]).near("mantparnesse") == {}
