"""Flatten the steep places of a surface, while its means stay as near their targets as they can."""

import numpy as np
from scipy import sparse

from geoknn.locations import Floats
from geoknn.smoothing.layout import Layout

_STEEPEST = 0.0036  # of the range a metre, between nodes; their average ripples and is steeper
_SETTLED = 1.03
_WATCHED = 0.5  # of its limit: a link with a smaller step plays no part in a round
_PACE = 0.0004  # how far a force moves a node whose cell is as wide as its district
_FINEST = 1 / 24  # in district widths: finer cells move no faster
_ROUNDS = 4, 200  # the least and the most
_NODE_ROUNDS = 6_000_000  # large meshes get fewer rounds
_PATIENT_ROUNDS = 8  # in which the misses may still come down by themselves
_STEPS_A_ROUND = 40


def flattened(
    layout: Layout,
    values: Floats,
    bounds: tuple[Floats, Floats],
    extent: float,
    rows: sparse.csr_array,
    targets: Floats,
    most_miss: float,
) -> tuple[Floats, float]:
    """Node values near `values`, within `bounds`, and their steepest step as a part of the limit.

    `extent` is the range of the figures, in a unit of about their spread. The length of
    `rows @ z - targets` stays within `most_miss`; where that takes steeper steps, it gets them.
    The method is Chambolle and Pock's: each row and steep link builds up a force on the nodes.
    """
    links = layout.nodes.mesh.links(corners=True)
    most = lawful = _STEEPEST * extent * links.length_m
    pace = _PACE / np.clip(layout.width / layout.size[layout.owner], _FINEST, 1) ** 2

    def rates(matrix: sparse.csr_array) -> Floats:
        """How fast the forces may build up, for the method to stay stable."""
        return 0.5 / (abs(matrix) @ (pace * abs(matrix).sum(axis=0)))

    row_rate, row_force, link_force = rates(rows), np.zeros(len(targets)), np.zeros(len(most))
    best, miss, excess = values, 0.0, 1.0
    for done in range(np.clip(_NODE_ROUNDS // len(values), *_ROUNDS)):
        strain = np.abs(links.steps(values)) / most
        before, miss = miss, np.sqrt(np.square(rows @ values - targets).sum()) / most_miss
        if miss <= 1:
            best = values
            is_tight = miss > 0.9 or excess == 1
            if strain.max() <= _SETTLED and is_tight and (miss < 0.4 or miss > 0.97 * before):
                break
        if done >= _PATIENT_ROUNDS:
            excess = max(1, excess * np.clip((miss / 0.98) ** 0.1, 0.98, 1.1))
            most = excess * lawful
        watched = np.flatnonzero((strain > _WATCHED) | (link_force != 0))
        steps, force = links.step_rows(watched, len(values)), link_force[watched]
        rate, from_rows, from_steps = rates(steps), rows.T, steps.T
        slack = rate * most[watched]
        for _ in range(_STEPS_A_ROUND):
            moved = (values - pace * (from_rows @ row_force + from_steps @ force)).clip(*bounds)
            values, ahead = moved, 2 * moved - values
            row_force = (row_force + row_rate * (rows @ ahead - targets)) / (1 + row_rate)
            force += rate * (steps @ ahead)
            force -= force.clip(-slack, slack)
        link_force[watched] = force
    return best, float((np.abs(links.steps(best)) / lawful).max())
