import numpy as np
import pandas as pd

from geoknn.refusals import Refusals


def test_the_first_refusal_of_a_row_stands():
    refusals = Refusals(4)
    refusals.add(np.array([1]), "early", "one reason")
    refusals.add(np.array([3, 1]), "late", (f"reason {row}" for row in (3, 1)))
    refusals.add(np.array([], dtype=int), "unused", [])
    frame = refusals.to_frame(pd.Index(list("abcd")))
    assert frame["status"].to_dict() == {"a": "ok", "b": "early", "c": "ok", "d": "late"}
    assert frame["reason"].tolist() == ["", "one reason", "", "reason 3"]
    assert refusals.ok.tolist() == [True, False, True, False]
    assert [refusals.count(status) for status in ("ok", "late", "unused")] == [2, 1, 0]


def test_taken_rows_may_repeat_and_are_independent():
    refusals = Refusals(2)
    refusals.add(np.array([0]), "bad", "why")
    taken = refusals.take(np.array([1, 0, 0]))
    taken.add(np.array([0]), "worse", "why")
    assert taken.to_frame(pd.RangeIndex(3))["status"].tolist() == ["worse", "bad", "bad"]
    assert refusals.ok.tolist() == [False, True]
