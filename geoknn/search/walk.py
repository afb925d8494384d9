"""Walks of the ball tree: the k nearest points, and the points within a radius.

Points are compared by their gap, the squared chord, so no trigonometry runs in the inner loops.
A list of hits is an array with a row of gaps and a row of positions.
"""

from math import asin, inf, pi, sin, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoknn.search.curve import POSITION, Floats
from geoknn.search.jit import lean_helper, lean_kernel, signed, unsigned
from geoknn.search.lanes import LANES, at_most, bit_count, prefetch
from geoknn.search.sphere import EARTH_RADIUS_M
from geoknn.search.tree import LEAF_SIZE, Tree

Ints = NDArray[np.int64]
Point = tuple[float, float, float]

_SLACK = 1e-14  # Covers the rounding in a comparison of chords. It is 64 nanometres.
_GAP_STEP = 16  # Gaps are rounded to this many units in the last place; see `_gap`.
_RUN = 256  # Hits are sorted in runs of this many, which are then merged.
_LARGEST_BLOCK = 256


class Scratch(NamedTuple):
    """One thread's working space."""

    hits: Floats
    spare: Floats
    candidates: Floats  # Columns of `Tree.points`.
    gaps: Floats  # From a query to each candidate.
    pending: Floats  # Nodes that a walk has yet to visit, and the gap to their centres.


def make_scratch(tree: Tree, n_hits: int, n_candidates: int) -> Scratch:
    hits, spare = np.empty((2, 2, n_hits + LANES))
    wide = np.empty((5, n_candidates + LANES))
    return Scratch(hits, spare, wide[:4], wide[4], np.empty((tree.depth + 1, 2)))


def scratch_for_nearest(tree: Tree, k: int) -> Scratch:
    # With more candidates than this, a walk for each query is faster than scanning them.
    n_candidates = min(1536 + 8 * k, tree.points.shape[1])
    return make_scratch(tree, n_candidates, n_candidates)


@lean_kernel
def find_nearest(
    tree: Tree, queries: Tree, scratch: Scratch, distance_m: Floats, index: Ints
) -> None:
    """Fill each query's row of `distance_m` and `index`, which have k columns.

    The queries form a tree too. For a small node of it, a block, the candidates around its ball
    are gathered once. A query whose answer may lie beyond them gets a walk of its own.
    """
    k, hits = index.shape[1], scratch.hits
    n_done, kth = 0, 0.0
    for node in range(len(queries.spans)):
        start, stop = queries.spans[node, 0], queries.spans[node, 1]
        spread, is_leaf = queries.balls[node, 3], queries.spans[node, 2] == 0
        is_compact = stop - start <= _LARGEST_BLOCK and spread <= 2 * kth
        if start < n_done or not (is_leaf or is_compact):
            continue
        centre = last = _centre(queries, node)
        n_candidates, reach = 0, 0.0
        if stop - start > 3:
            _walk_nearest(tree, centre, k, scratch)
            kth = sqrt(hits[0, k - 1])
            reach = spread + min(kth + spread, 1.2 * kth + 0.2 * spread) + 4 * _SLACK
            n_candidates = _gather(tree, centre, reach, k, scratch)
            if n_candidates == 0 and not is_leaf:
                continue
        for i in range(start, stop):
            query, row = _point(queries.points, i), signed(queries.points[POSITION, i])
            for column in (0, k >> 1, k - 1):
                prefetch(distance_m, row * k + column)
                prefetch(index, row * k + column)
            if i == start or query != last:
                covered = reach - sqrt(_square(query, centre)) - _SLACK
                step = sqrt(_square(query, last)) + _SLACK
                if not (
                    n_candidates and _scan(query, n_candidates, k, kth, step, covered, scratch)
                ):
                    _walk_nearest(tree, query, k, scratch)
                kth, last = sqrt(hits[0, k - 1]), query
            _report(hits, distance_m[row], index[row])
        n_done = stop


@lean_kernel
def find_within(
    tree: Tree,
    queries: Floats,
    radius_m: Floats,
    scratch: Scratch,
    counts: Ints,
    offsets: Ints,
    distance_m: Floats,
    index: Ints,
) -> None:
    """Fill `counts` for the columns of `queries`; given their `offsets`, list the points too."""
    listing = len(offsets) > 0
    limit, last = 0.0, (0.0, 0.0, 0.0)
    for i in range(len(counts)):
        query = _point(queries, i)
        new_radius = i == 0 or radius_m[i] != radius_m[i - 1]
        if new_radius:
            limit = _largest_gap(radius_m[i])
        if new_radius or query != last:
            counts[i], last = _walk_within(tree, query, limit, listing, scratch), query
            if listing:
                _sort(scratch.hits, counts[i], scratch.spare)
        else:
            counts[i] = counts[i - 1]
        if listing:
            start, stop = offsets[i], offsets[i] + counts[i]
            _report(scratch.hits, distance_m[start:stop], index[start:stop])


@lean_helper
def _walk_nearest(tree: Tree, query: Point, k: int, scratch: Scratch) -> None:
    """Leave the k nearest points at the front of the hits, in order."""
    hits, pending = scratch.hits, scratch.pending
    limit, chord, lean = inf, inf, 0.0
    n_hits, n_pending = 0, 1
    pending[0, 0] = pending[0, 1] = 0
    while n_pending:
        n_pending -= 1
        node, square = unsigned(pending[n_pending, 0]), pending[n_pending, 1]
        while _touches(square, tree.balls[node, 3], chord, lean):
            first, second = unsigned(node + 1), tree.spans[node, 2]
            if second == 0:
                start = tree.spans[node, 0]
                n_hits = _collect(
                    tree, start, _leaf_size(tree, node, k), query, limit, hits, n_hits
                )
                if n_hits >= k + (k >> 1) or (n_hits >= k and limit == inf):
                    _sort(hits, n_hits, scratch.spare)
                    n_hits, limit = k, hits[0, k - 1]
                    chord, lean = _cap(sqrt(limit))
                break
            one, two = _square(query, _centre(tree, first)), _square(query, _centre(tree, second))
            node, square = (first, one) if one <= two else (second, two)
            pending[n_pending, 0], pending[n_pending, 1] = first + second - node, max(one, two)
            n_pending += 1
    if n_hits > k:
        _sort(hits, n_hits, scratch.spare)


@lean_helper
def _walk_within(tree: Tree, query: Point, limit: float, listing: bool, scratch: Scratch) -> int:
    """Count the points with a gap up to `limit` and, if `listing`, leave them in the hits."""
    chord, lean = _cap(sqrt(limit))
    count, n_pending = 0, 1
    scratch.pending[0, 0] = 0
    while n_pending:
        n_pending -= 1
        node = unsigned(scratch.pending[n_pending, 0])
        square, radius = _square(query, _centre(tree, node)), tree.balls[node, 3]
        if not _touches(square, radius, chord, lean):
            continue
        start, size = tree.spans[node, 0], signed(tree.spans[node, 1] - tree.spans[node, 0])
        is_inside = sqrt(square) + radius + 2 * _SLACK < chord
        if tree.spans[node, 2] and not is_inside:
            n_pending = _push_children(tree, node, scratch.pending, n_pending)
        elif listing:
            if size <= LEAF_SIZE or _gap(query, _point(tree.points, start)) <= limit:
                count = _collect(tree, start, size, query, limit, scratch.hits, count)
        elif size > LEAF_SIZE:  # Wholly inside, or a stack: one point speaks for all.
            count += size * (_gap(query, _point(tree.points, start)) <= limit)
        else:
            for i in range(start, tree.spans[node, 1]):
                count += _gap(query, _point(tree.points, i)) <= limit
    return count


@lean_helper
def _gather(tree: Tree, centre: Point, reach: float, k: int, scratch: Scratch) -> int:
    """Copy the points within `reach` to the candidates. Returns their number, or 0 if too many."""
    chord, lean = _cap(reach)
    candidates, room = scratch.candidates, len(scratch.gaps) - LANES
    count, n_pending = 0, 1
    scratch.pending[0, 0] = 0
    while n_pending:
        n_pending -= 1
        node = unsigned(scratch.pending[n_pending, 0])
        if not _touches(_square(centre, _centre(tree, node)), tree.balls[node, 3], chord, lean):
            continue
        if tree.spans[node, 2]:
            n_pending = _push_children(tree, node, scratch.pending, n_pending)
            continue
        start, size = tree.spans[node, 0], _leaf_size(tree, node, k)
        if count + size > room:
            return 0
        for i in range(start, unsigned(start + size)):
            point, at = _point(tree.points, i), unsigned(count)
            candidates[POSITION, at] = tree.points[POSITION, i]
            candidates[0, at], candidates[1, at], candidates[2, at] = point
            count += _square(centre, point) <= reach * reach
    while count % LANES:
        candidates[0, count] = candidates[1, count] = candidates[2, count] = inf
        count += 1
    return count


@lean_helper
def _scan(
    query: Point, n: int, k: int, kth: float, step: float, covered: float, scratch: Scratch
) -> bool:
    """As `_walk_nearest`, among `n` candidates that include every point within `covered`.

    `kth` is the chord to the k-th neighbour of a query `step` away. Returns False if fewer than
    k points are covered.
    """
    gaps, hits = scratch.gaps, scratch.hits
    for i in range(n):
        gaps[i] = _gap(query, _point(scratch.candidates, i))

    # Look for a cut that keeps k points and few more, since sorting is the costly part.
    wanted = k + sqrt(k) + 1
    short, ample = max(kth - step, 0.0) ** 2, min(kth + step, covered) ** 2
    cut = min(kth * kth * wanted / k, ample)
    for _ in range(6):
        count = 0
        for start in range(0, n, LANES):
            count += bit_count(at_most(gaps, start, cut))
        if count < k:
            short = cut
        else:
            ample = cut
        if k <= count <= 2 * wanted - k + 2 or short >= ample:
            break
        cut *= wanted / (count + 0.5)
        if not short < cut < ample:
            cut = (short + ample) / 2

    count = 0
    for start in range(0, n, 64):
        mask = 0
        for lane in range(0, min(n - start, 64), LANES):
            mask |= at_most(gaps, start + lane, ample) << lane
        while mask:
            i, at = unsigned(start + bit_count(~mask & (mask - 1))), unsigned(count)
            hits[0, at], hits[1, at] = gaps[i], scratch.candidates[POSITION, i]
            count, mask = count + 1, mask & (mask - 1)
    if count >= k:
        _sort(hits, count, scratch.spare)
    return count >= k


@lean_helper
def _collect(
    tree: Tree, start: int, size: int, query: Point, limit: float, hits: Floats, n_hits: int
) -> int:
    """Add to the hits those of `size` points that are within `limit`, and return their number."""
    for i in range(start, unsigned(start + size)):
        gap = _gap(query, _point(tree.points, i))
        hits[0, unsigned(n_hits)], hits[1, unsigned(n_hits)] = gap, tree.points[POSITION, i]
        n_hits += gap <= limit
    return n_hits


@lean_helper
def _sort(hits: Floats, n: int, spare: Floats) -> None:
    """Order the first `n` hits by gap, then position. Counting ranks needs no branches."""
    gaps, positions = hits[0], hits[1]
    for i in range(LANES):
        gaps[unsigned(n + i)] = inf
    for start in range(0, n, _RUN):
        stop = min(start + _RUN, n)
        for has_ties in (False, True):
            total = 0
            for i in range(unsigned(start), unsigned(stop)):
                gap, position, rank = gaps[i], positions[i], start - 1
                for j in range(start, stop, LANES):
                    no_later = at_most(gaps, j, gap)
                    if has_ties:
                        nearer = at_most(gaps, j, _stepped(gap, -1))  # None, for a gap of 0.
                        no_later &= nearer | at_most(positions, j, position)
                    rank += bit_count(no_later)
                spare[0, unsigned(rank)], spare[1, unsigned(rank)] = gap, position
                total += rank - i
            if total == 0:  # Tied hits share their highest rank, which raises the total.
                break
    size = _RUN
    while True:
        for i in range(n):
            hits[0, i], hits[1, i] = spare[0, i], spare[1, i]
        if size >= n:
            return
        for start in range(0, n, 2 * size):
            middle, stop = min(start + size, n), min(start + 2 * size, n)
            a, b = start, middle
            for i in range(start, stop):
                is_a = _precedes(hits[0, a], hits[1, a], hits[0, b], hits[1, b])
                is_a = (is_a | (b == stop)) & (a < middle)
                spare[0, i], spare[1, i] = hits[0, a if is_a else b], hits[1, a if is_a else b]
                a, b = a + is_a, b + (not is_a)
        size *= 2


@lean_helper
def _precedes(gap: float, position: float, other_gap: float, other_position: float) -> bool:
    return (gap < other_gap) | ((gap == other_gap) & (position < other_position))


@lean_helper
def _report(hits: Floats, distance_m: Floats, index: Ints) -> None:
    for i in range(len(index)):
        distance_m[i], index[i] = _metres(hits[0, i]), hits[1, i]


@lean_helper
def _push_children(tree: Tree, node: int, pending: Floats, n_pending: int) -> int:
    pending[n_pending, 0], pending[n_pending + 1, 0] = tree.spans[node, 2], node + 1
    return n_pending + 2


@lean_helper
def _leaf_size(tree: Tree, node: int, k: int) -> int:
    """How many points of a leaf can be among the k nearest: of a stack, only the first k."""
    size = signed(tree.spans[node, 1] - tree.spans[node, 0])
    return size if size <= LEAF_SIZE else min(size, k)


@lean_helper
def _cap(chord: float) -> tuple[float, float]:
    """A chord and the cosine of half its angle, both rounded up, for `_touches`."""
    return chord + _SLACK, sqrt(max(1 - chord * chord / 4, 0.0) + _SLACK)


@lean_helper
def _touches(square: float, radius: float, chord: float, lean: float) -> bool:
    """Whether a ball reaches into a cap, when their centres are `sqrt(square)` apart.

    This bounds the chord of the sum of their angles. The plain sum of chords would prune
    nothing on the far side of the Earth, where chords hardly grow.
    """
    return square <= (chord + radius * lean) ** 2


@lean_helper
def _point(points: Floats, i: int) -> Point:
    return points[0, i], points[1, i], points[2, i]


@lean_helper
def _centre(tree: Tree, node: int) -> Point:
    return tree.balls[node, 0], tree.balls[node, 1], tree.balls[node, 2]


@lean_helper
def _square(a: Point, b: Point) -> float:
    dx, dy, dz = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return dx * dx + dy * dy + dz * dz


@lean_helper
def _gap(a: Point, b: Point) -> float:
    """Rounded just enough that unequal gaps give unequal metres: a tie is one that callers see."""
    return _stepped(_square(a, b), 0)


@lean_helper
def _stepped(square: float, steps: int) -> float:
    bits = np.float64(square).view(np.int64) + _GAP_STEP // 2 + steps * _GAP_STEP
    return np.int64(bits & -_GAP_STEP).view(np.float64)


@lean_helper
def _metres(gap: float) -> float:
    if gap < 1e-3:  # Within 200 km the arcsine's series is exact, and much faster.
        series = gap * (1 / 24 + gap * (3 / 640 + gap * (5 / 7168 + gap * (35 / 294912))))
        return EARTH_RADIUS_M * sqrt(gap) * (1 + series)
    return 2 * EARTH_RADIUS_M * asin(min(sqrt(gap) / 2, 1.0))


@lean_helper
def _largest_gap(radius_m: float) -> float:
    """The gap that parts the points reported within `radius_m` from those reported beyond."""
    if radius_m >= pi * EARTH_RADIUS_M:
        return inf
    gap = _stepped((2 * sin(radius_m / (2 * EARTH_RADIUS_M))) ** 2, 2)
    while _metres(gap) > radius_m:
        gap = _stepped(gap, -1)
    return gap
