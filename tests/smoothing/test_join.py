import pandas as pd
import pytest

import geoknn as gk
from geoknn.smoothing.join import join_rows


def join(left, right, values=None):
    figures = pd.DataFrame({"v": range(len(right)) if values is None else values})
    return join_rows(pd.Series(left, name="id"), pd.Series(right, name="code"), figures)


def test_keys_match_as_text_in_any_case():
    assert join([12, 7], ["7", " 12"]).rows.tolist() == [1, 0]
    assert join(["2a", "x", None], [None, "2A"]).rows.tolist() == [1, -1, -1]
    assert join([36007000100.0, None], ["36007000100"]).rows.tolist() == [0, -1]


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        ("06037", "6037", "leading zeros"),
        ("Saint-Étienne", "Saint Etienne", "accents"),
        ("06037", "0500000US06037", "prefix"),
    ],
)
def test_unmatched_keys_are_listed_with_the_likely_cause(ours, theirs, cause):
    rows, lost, spare = join(["1", ours], [theirs, "1"])
    assert rows.tolist() == [1, -1]
    assert ours in lost
    assert cause in lost
    assert theirs in spare
    with pytest.raises(gk.InputError, match=f"No key matches.*{cause}"):
        join([ours], [theirs])


def test_repeated_keys_must_agree():
    assert join(["a"], ["a", "a", "b", "b"], [1, 1, 2, 3]).rows.tolist() == [0]
    with pytest.raises(gk.InputError, match="different figures for the same 'code': 'b'"):
        join(["b"], ["a", "a", "b", "b"], [1, 1, 2, 3])
