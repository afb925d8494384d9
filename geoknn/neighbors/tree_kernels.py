"""Compiled loops for `BoxTree`.

A block holds `LANES` boxes, column by column in float32: a node's children, or a leaf's points.
One vectorised pass gives a lower bound on the distance to each. Only points that the bound
cannot rule out get the exact float64 distance, so rounding never decides a result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoknn.neighbors.layout import Kind, Layout
from geoknn.search.jit import kernel

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]

LANES = 32
_CATEGORY, _ARC, _COSINE = int(Kind.CATEGORY), int(Kind.ARC), int(Kind.COSINE)
_SAMPLE = 24
_DEEPEST_UNEVEN_SPLIT = 60
_ZERO = np.float32(0)
_ROUNDING = np.float32(3e-7)


class Blocks(NamedTuple):
    """The tree. Blocks below `n_leaves` hold points, and the last block is the root."""

    low: Singles  # (blocks, columns, LANES); NaN where a box holds a gap
    high: Singles  # the same for the blocks from `n_leaves` on
    first: Ints  # the block, or the point, in a block's first lane
    count: Ints  # lanes in use
    n_leaves: int
    height: int
    cap: Singles  # the most that a column can add
    norm: float  # bounds use the 1, 2 or infinity norm...
    slack: float  # ...which is at most this many times the p-norm
    n_summed: int  # leading terms whose squared columns simply add up


@kernel
def partition(points: Singles, cap: Singles) -> tuple[Ints, Ints]:
    """Split rows at the mean of the widest column until they fit leaves.

    Returns the rows in leaf order, and the depth of the split before each, or -1 within a leaf.
    """
    n_rows, n_columns = points.shape
    order = np.arange(n_rows)
    split_depth = np.full(n_rows, -1)
    pending = np.empty((_DEEPEST_UNEVEN_SPLIT + 64, 3), np.int64)
    pending[0, 0], pending[0, 1], pending[0, 2] = 0, n_rows, 0
    n_pending = 1
    while n_pending:
        n_pending -= 1
        begin, end, depth = pending[n_pending, 0], pending[n_pending, 1], pending[n_pending, 2]
        if end - begin <= LANES:
            continue
        stride = max(1, (end - begin) // (_SAMPLE + (end - begin) // 64))
        widest, column, cut = 0.0, 0, 0.0
        for c in range(n_columns):
            seen, gaps, total, squares, origin = 0, 0, 0.0, 0.0, 0.0
            for i in range(begin, end, stride):
                value = np.float64(points[order[i], c])
                if value != value:
                    gaps += 1
                    continue
                if seen == 0:
                    origin = value
                seen += 1
                total += value - origin
                squares += (value - origin) ** 2
            mean = total / max(seen, 1)
            spread = min(squares / max(seen, 1) - mean * mean, 0.5 * np.float64(cap[c]) ** 2)
            if spread > widest:
                widest, column, cut = spread, c, np.inf if gaps else origin + mean
        middle = begin
        for i in range(begin, end):
            row = order[i]
            order[i] = order[middle]
            order[middle] = row
            middle += points[row, column] <= cut
        if middle in (begin, end) or depth >= _DEEPEST_UNEVEN_SPLIT:
            middle = (begin + end) // 2
        split_depth[middle] = depth
        pending[n_pending, 1], pending[n_pending, 2] = middle, depth + 1
        n_pending += 1
        pending[n_pending, 0], pending[n_pending, 1] = middle, end
        pending[n_pending, 2] = depth + 1
        n_pending += 1
    return order, split_depth


@kernel
def _term(a: Floats, i: int, b: Floats, j: int, layout: Layout, t: int) -> float:
    kind, column = layout.kind[t], layout.start[t]
    if kind < _ARC:
        size = abs(a[i, column] - b[j, column])
        if kind == _CATEGORY and size > 1:
            size = 1.0
        return size * layout.factor[t]
    squares = 0.0
    for c in range(column, layout.start[t + 1]):
        squares += (a[i, c] - b[j, c]) ** 2
    if kind == _COSINE:
        return squares / 2 * layout.factor[t]
    return 2 * np.arcsin(np.sqrt(4.0 if squares > 4 else squares) / 2) * layout.factor[t]


@kernel
def _distance(a: Floats, i: int, b: Floats, j: int, layout: Layout) -> float:
    p = layout.p
    total, largest, shared, lacking = 0.0, 0.0, 0.0, 0.0
    for t in range(len(layout.kind)):
        size = _term(a, i, b, j, layout, t)
        if size != size:
            lacking += layout.mass[t]
            continue
        shared += layout.mass[t]
        if p == 2:
            total += size * size
        elif p == 1:
            total += size
        elif size > largest:  # Powers are taken of parts of the largest, which cannot overflow.
            total = 1.0 if p == np.inf else 1 + total * (largest / size) ** p
            largest = size
        elif size > 0 and p < np.inf:
            total += (size / largest) ** p
    if shared == 0:
        return np.inf
    if lacking > 0:
        total *= 1 + lacking / shared
    if p == 2:
        return np.sqrt(total)
    return total if p == 1 else largest * total ** (1 / p)


@kernel
def all_distances(queries: Floats, points: Floats, layout: Layout) -> Floats:
    """The distance from each query to each point; infinite where they share no term."""
    distance = np.empty((len(queries), len(points)))
    for i in range(len(queries)):
        for j in range(len(points)):
            distance[i, j] = _distance(queries, i, points, j, layout)
    return distance


@kernel
def pair_terms(queries: Floats, points: Floats, index: Ints, layout: Layout) -> Floats:
    """Each weighted term from each query to its points in `index`; NaN for a gap."""
    terms = np.empty((index.shape[0], index.shape[1], len(layout.kind)))
    for i in range(index.shape[0]):
        for j in range(index.shape[1]):
            for t in range(len(layout.kind)):
                terms[i, j, t] = _term(queries, i, points, index[i, j], layout, t)
    return terms


@kernel
def _gap(low: float, high: float, above: float, below: float) -> float:
    """From the interval (below, above) to (low, high); 0 if either is NaN."""
    gap = low - above if low - above > below - high else below - high
    return gap if gap > _ZERO else _ZERO  # type: ignore[return-value]


@kernel
def nearest(
    queries: Floats,
    coarse: Singles,
    points: Floats,
    layout: Layout,
    blocks: Blocks,
    eps: float,
    distance: Floats,
    index: Ints,
) -> None:
    """Lower `distance`, which starts infinite, to each query's nearest points, and set `index`."""
    k = distance.shape[1]
    n_columns, n_terms = points.shape[1], len(layout.kind)
    bound = np.empty(LANES, np.float32)
    squares = np.empty(LANES, np.float32)
    passed = np.empty(LANES, np.int64)
    pending = np.empty(blocks.height * LANES + 1, np.int64)
    pending_bound = np.empty(len(pending), np.float32)
    power = 2 if blocks.norm == 2 else 1
    stretch = blocks.slack * (1 + 1e-5 + 1e-7 * n_columns)
    for q in range(len(queries)):
        point_limit = box_limit = np.float32(np.inf)
        pending[0], pending_bound[0] = len(blocks.first) - 1, 0
        n_pending = 1
        while n_pending:
            n_pending -= 1
            if pending_bound[n_pending] >= box_limit:
                continue
            block = pending[n_pending]
            is_leaf = block < blocks.n_leaves
            low = blocks.low[block]
            high = low if is_leaf else blocks.high[block - blocks.n_leaves]

            for lane in range(LANES):
                bound[lane] = 0
            for c in range(layout.start[blocks.n_summed]):
                margin, cap = abs(coarse[q, c]) * _ROUNDING, blocks.cap[c]
                above, below = coarse[q, c] + margin, coarse[q, c] - margin
                for lane in range(LANES):
                    gap = _gap(low[c, lane], high[c, lane], above, below)
                    gap = gap if gap < cap else cap
                    bound[lane] += gap * gap
            for t in range(blocks.n_summed, n_terms):
                for lane in range(LANES):
                    squares[lane] = 0
                for c in range(layout.start[t], layout.start[t + 1]):
                    margin, cap = abs(coarse[q, c]) * _ROUNDING, blocks.cap[c]
                    above, below = coarse[q, c] + margin, coarse[q, c] - margin
                    for lane in range(LANES):
                        gap = _gap(low[c, lane], high[c, lane], above, below)
                        gap = gap if gap < cap else cap
                        squares[lane] += gap * gap
                is_cosine = layout.kind[t] == _COSINE
                for lane in range(LANES):
                    size = squares[lane] if is_cosine else np.sqrt(squares[lane])
                    summed = bound[lane] + (size * size if power == 2 else size)
                    bound[lane] = summed if blocks.norm <= 2 else max(bound[lane], size)

            limit = point_limit if is_leaf else box_limit
            n_passed = 0
            for lane in range(blocks.count[block]):
                passed[n_passed] = lane
                n_passed += bound[lane] < limit
            first = blocks.first[block]
            if not is_leaf:
                floor = n_pending
                for i in range(n_passed):
                    lane, place = passed[i], n_pending
                    while place > floor and pending_bound[place - 1] < bound[lane]:
                        pending[place] = pending[place - 1]
                        pending_bound[place] = pending_bound[place - 1]
                        place -= 1
                    pending[place], pending_bound[place] = first + lane, bound[lane]
                    n_pending += 1
                continue
            for i in range(n_passed):
                if bound[passed[i]] >= point_limit:
                    continue
                exact = _distance(queries, q, points, first + passed[i], layout)
                if not exact < distance[q, k - 1]:
                    continue
                place = k - 1
                while place > 0 and distance[q, place - 1] > exact:
                    distance[q, place] = distance[q, place - 1]
                    index[q, place] = index[q, place - 1]
                    place -= 1
                distance[q, place], index[q, place] = exact, first + passed[i]
                reach = distance[q, k - 1] * stretch
                reach = max(reach, 1e-15) if reach > 0 else reach
                point_limit = np.float32(reach * reach if power == 2 else reach)
                reach /= 1 + eps
                box_limit = np.float32(reach * reach if power == 2 else reach)
