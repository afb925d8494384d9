"""Running a fitted model on many machines, with Dask. Dask is imported only when it is used."""

import copy
import pickle
import sys
from typing import Any

import pandas as pd

from geoknn.locations import part_of_batch


def is_dask_frame(X: object) -> bool:
    """Whether `X` is a Dask DataFrame. Imports nothing."""
    dataframe = sys.modules.get("dask.dataframe")
    return dataframe is not None and isinstance(X, dataframe.DataFrame)


def map_partitions(model: Any, method: str, X: Any, **options: Any) -> Any:
    """`model.method(partition, **options)` over the Dask frame `X`, as a lazy Dask frame.

    The method gives one row for each row, on the same index. It is first called here on no rows,
    which finds missing columns at once and gives the result's types. The model is used as it is
    now, whatever happens to it before the result is computed.
    """
    meta = _on_partition(X._meta, model, method, options)
    return X.map_partitions(_on_partition, _shipped(model), method, options, meta=meta)


def _on_partition(part: pd.DataFrame, model: Any, method: str, options: dict[str, Any]) -> Any:
    with part_of_batch():
        return getattr(model, method)(part, **options)


def _shipped(model: Any) -> Any:
    """The model as one task. Each worker fetches its result once, and it outlives a lost worker."""
    import dask

    if getattr(model, "n_jobs", 1) is None:
        model = copy.copy(model)
        model.n_jobs = 1  # Dask already runs a task on each core.
    return dask.delayed(pickle.loads, name="geoknn-model", pure=True)(pickle.dumps(model))
