"""Running a fitted model on a table in parts, here or on Dask workers. Dask is imported late."""

import copy
import pickle
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from geoknn.errors import GeoKNNError, InputError
from geoknn.locations import part_of_batch

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 60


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
    import dask

    call = Call(model, method, options)
    shipped = dask.delayed(pickle.loads, pure=True)(call.packed())
    return X.map_partitions(_answer, shipped, meta=_answer(X._meta, call))


@dataclass(frozen=True)
class Call:
    """A method of a fitted model, with its options, to be called on frames."""

    model: Any
    method: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def on_batch(
        self, frames: Iterable[pd.DataFrame], cluster: "Cluster | None" = None
    ) -> Iterator[Any]:
        """The answer for each frame of one batch, in order. Few frames are held at a time.

        Only the first frame can show that the batch as a whole is wrong, say in metres; bad rows
        in later ones are refused one by one.
        """
        if cluster is not None:
            return cluster.answers(self, frames)
        return (_answer(frame, self, position == 0) for position, frame in enumerate(frames))

    def packed(self) -> bytes:
        """This call for a worker. Unpacked by one task, it reaches each worker once.

        Unlike scattered data, a task's result can be made again if the workers holding it die.
        """
        model = copy.copy(self.model)
        model.n_jobs = model.n_jobs or 1  # Dask already runs a task on each core.
        return pickle.dumps(replace(self, model=model))


def _answer(frame: pd.DataFrame, call: Call, is_first: bool = False) -> Any:
    with nullcontext() if is_first else part_of_batch():
        return getattr(call.model, call.method)(frame, **call.options)


class Cluster:
    """The workers of a Dask scheduler."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def answers(self, call: Call, frames: Iterable[pd.DataFrame]) -> Iterator[Any]:
        client = self._client
        shipped = client.submit(pickle.loads, call.packed(), pure=False)
        running: deque[Any] = deque()
        for position, frame in enumerate(frames):
            running.append(client.submit(_answer, frame, shipped, position == 0, pure=False))
            while len(running) > 2 * sum(client.nthreads().values()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@contextmanager
def connect(address: str | None) -> Iterator[Cluster | None]:
    """The cluster of the scheduler at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    from distributed import Client

    with Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False) as client:
        yield Cluster(client)
