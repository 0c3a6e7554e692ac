"""Choose the few probe rows that prove the most, for a check that has to carry them."""

import heapq
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xgb2sql.ir.columns import Value
from xgb2sql.ir.features import prepared
from xgb2sql.ir.model import Tree
from xgb2sql.ir.scorer import Scorer
from xgb2sql.verification.probes import Probes
from xgb2sql.verification.replay import walk

MAX_POOL_CELLS = 10_000_000
REJECTED_SHARE = 20  # one row in so many may be one that should get no score


def best_rows(
    scorer: Scorer, trees: Sequence[Tree], probes: Probes, most: int
) -> tuple[dict[int, list[Value]], list[int]]:
    """Greedily, the rows that reach most new leaves. Also the count of leaves after each."""
    size = max(most, MAX_POOL_CELLS // (len(trees) + len(scorer.used) + 1))
    drawn = np.random.default_rng(0).permutation(len(probes.rows))[:size]
    [(rows, pool)] = replace(probes, rows=[probes.rows[i] for i in drawn]).positions(size)
    seen, _, rejected = prepared(scorer, probes.values(pool), rows)

    leaves, total = np.empty((rows, len(trees)), np.int32), 0
    for number, tree in enumerate(trees):
        for _, _, arrived in walk(tree.root, seen, rows):
            leaves[arrived, number] = total
            total += 1
    fresh, unscored = np.ones(total, bool), np.flatnonzero(rejected).tolist()
    queue = [(-len(trees), row) for row in np.flatnonzero(~rejected).tolist()]
    chosen, reached = list[int](), list[int]()
    while (queue or unscored) and len(chosen) < most:
        if unscored and (not queue or len(chosen) % REJECTED_SHARE == 1):
            gain, row = 0, unscored.pop()
        else:
            promised, row = heapq.heappop(queue)  # gains only shrink, so an old one is a bound
            if (gain := int(fresh[leaves[row]].sum())) < -promised:
                heapq.heappush(queue, (-gain, row))
                continue
            fresh[leaves[row]] = False
        chosen.append(row)
        reached.append(gain + (reached[-1] if reached else 0))
    return probes.values({index: column[chosen] for index, column in pool.items()}), reached
