"""Growing symmetric trees on binned features, and adding up their leaves.

`codes` is (features, rows), in bytes. All the nodes at one depth of a tree share one split, which
is (feature, low, high): it asks whether a row's code lies in that range. The answers are the bits
of the row's leaf, with the root's as the highest.
"""

import numpy as np

from natfit.kernels.jit import inlined, loop

# A row's gradient and Fisher information are rounded into the two halves of one integer, so that
# one addition enters both in a histogram. Neither half's total may overflow.
_HALF, _MOST_TOTAL = 32, 2.0**30
_BLOCK = 2048  # Rows that go through the whole forest together, while their codes are in cache.


@inlined
def _descend(codes: np.ndarray, low: int, high: int, leaf: np.ndarray) -> None:
    first, span = np.uint8(low), np.uint8(high - low)
    for row in range(len(leaf)):
        leaf[row] = 2 * leaf[row] + (np.uint8(codes[row] - first) <= span)


def forest_outputs(codes: np.ndarray, splits: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """`splits` is (trees, depth, 3), and `leaves` is (trees, leaves, outputs)."""
    outputs = np.zeros((leaves.shape[2], codes.shape[1]))
    _add_leaves(codes, splits, leaves, np.empty((4, _BLOCK), np.uint8), outputs)
    return np.ascontiguousarray(outputs.T)


@loop
def _add_leaves(
    codes: np.ndarray, splits: np.ndarray, leaves: np.ndarray, found: np.ndarray, out: np.ndarray
) -> None:
    """Four trees' leaves are added at once, so that the sums are read and written less often."""
    p, q, r, s = found[0], found[1], found[2], found[3]
    for start in range(0, out.shape[1], _BLOCK):
        count = min(_BLOCK, out.shape[1] - start)
        for first in range(0, len(splits), 4):
            own = leaves[first : first + 4]
            for tree in range(len(own)):
                leaf, tests = found[tree, :count], splits[first + tree]
                for row in range(count):
                    leaf[row] = 0
                for depth in range(len(tests)):
                    _descend(codes[tests[depth, 0], start:], tests[depth, 1], tests[depth, 2], leaf)
            for output in range(len(out)):
                sums = out[output, start:]
                if len(own) == 4:
                    a, b = own[0, :, output], own[1, :, output]
                    c, d = own[2, :, output], own[3, :, output]
                    for row in range(count):
                        sums[row] = sums[row] + a[p[row]] + b[q[row]] + c[r[row]] + d[s[row]]
                    continue
                for tree in range(len(own)):
                    for row in range(count):
                        sums[row] += own[tree, found[tree, row], output]


@inlined
def _sample(
    gradient: np.ndarray,
    fisher: np.ndarray,
    share: float,
    lots: np.ndarray,
    rows: np.ndarray,
    packed: np.ndarray,
) -> tuple[int, np.floating, np.floating]:
    """Fill `rows` and `packed` with about a `share` of the rows, by their uniform `lots`.

    A row with a larger gradient or more information is likelier, and then stands for fewer rows.
    Returns the sample's size, and the units of the packed gradient and information.
    """
    count, pull, information = len(gradient), np.float32(1e-20), np.float32(1e-20)
    for row in range(count):
        pull += abs(gradient[row])
        information += fisher[row]
    by_pull = np.float32(share * count / 2 / pull)
    by_information = np.float32(share * count / 2 / information)
    size = 0
    for row in range(count):
        rows[np.uintp(size)] = row
        size += abs(gradient[row]) * by_pull + fisher[row] * by_information > lots[row]
    # Each row adds at most its own value, or else 1 / by_pull or 1 / by_information.
    pull_unit = (pull + size / by_pull) / _MOST_TOTAL
    information_unit = (information + size / by_information) / _MOST_TOTAL
    to_pull, to_information = np.float32(1 / pull_unit), np.float32(1 / information_unit)
    for at in range(size):
        g, h = gradient[rows[at]], fisher[rows[at]]
        stands_for = max(np.float32(1) / (abs(g) * by_pull + h * by_information), np.float32(1))
        high, low = np.int32(g * stands_for * to_pull), np.int32(h * stands_for * to_information)
        packed[at] = (np.int64(high) << _HALF) + low
    return size, pull_unit, information_unit


@inlined
def _best_cut(
    histogram: np.ndarray, nodes: int, ordered: bool, penalty: float
) -> tuple[np.floating, int]:
    """The greatest gain, and the last cell on one side of it, or the only one if not `ordered`.

    `histogram` has each cell's `nodes` in turn, then zeros for two cells more.
    """
    cells, shrink = len(histogram) // nodes - 2, np.float32(penalty)
    totals, below = histogram[cells * nodes :][:nodes], histogram[(cells + 1) * nodes :]
    for cell in range(cells):
        own = histogram[cell * nodes :]
        for node in range(nodes):
            totals[node] += own[node]
    best, chosen = np.float32(-1), 0
    for cell in range(cells - ordered):
        own, gain = histogram[cell * nodes :], np.float32(0)
        for node in range(nodes):
            left = below[node] = own[node] + (below[node] if ordered else 0)
            right = totals[node] - left
            g, h = np.float32(np.int32(left >> _HALF)), np.float32(np.int32(left))
            g2, h2 = np.float32(np.int32(right >> _HALF)), np.float32(np.int32(right))
            step = (g + g2) / (h + h2 + shrink)
            g, g2 = g - step * h, g2 - step * h2
            h, h2 = h + shrink, h2 + shrink
            gain += (g * g * h2 + g2 * g2 * h) / (h * h2)
        if gain > best:
            best, chosen = gain, cell
    return best, chosen


@inlined
def _best_split(
    codes: np.ndarray,
    shapes: np.ndarray,
    candidates: np.ndarray,
    rows: np.ndarray,
    packed: np.ndarray,
    leaf: np.ndarray,
    depth: int,
    penalty: float,
    spare: np.ndarray,
) -> tuple[int, int, int]:
    """Each of the `candidates` is a feature, and an offset for the cells that its codes fall in."""
    best, split, nodes = -1.0, (0, 0, 0), 1 << depth
    for at in range(len(candidates)):
        feature, offset = candidates[at, 0], candidates[at, 1]
        size, shift, ordered = shapes[feature, 0], shapes[feature, 1], shapes[feature, 2] != 0
        offset &= (1 << shift) - 1
        histogram, column = spare[: (((size - 1 + offset) >> shift) + 3) * nodes], codes[feature]
        for cell in range(len(histogram)):
            histogram[cell] = 0
        for own in range(len(rows)):
            cell = (column[rows[own]] + offset) >> shift
            histogram[np.uintp((cell << depth) + leaf[own])] += packed[own]
        gain, cell = _best_cut(histogram, nodes, ordered, penalty)
        if gain > best:
            last = ((cell + 1) << shift) - 1 - offset
            best, split = float(gain), (feature, 0 if ordered else last, last)
    return split


@inlined
def _count_rows(leaf: np.ndarray, counts: np.ndarray) -> None:
    """For each node. Node i has the children 2i and 2i + 1."""
    width = len(counts) // 2
    for node in range(len(counts)):
        counts[node] = 0
    for row in range(len(leaf)):
        counts[np.uintp(width + leaf[row])] += 1
    for node in range(width - 1, 0, -1):
        counts[node] = counts[2 * node] + counts[2 * node + 1]


@inlined
def _fill_nodes(
    leaf: np.ndarray,
    gradient: np.ndarray,
    fisher: np.ndarray,
    counts: np.ndarray,
    penalty: float,
    fewest: int,
    nodes: np.ndarray,
) -> None:
    """Each node takes a Newton step from its parent's value, which the `penalty` draws it toward.

    If it or its sibling has under `fewest` rows, neither takes a step. A row of `nodes` has the
    node's gradient, information and value.
    """
    width = len(nodes) // 2
    for node in range(len(nodes)):
        nodes[node, 0] = nodes[node, 1] = nodes[node, 2] = 0
    at_leaves = nodes[width:]
    for row in range(len(gradient)):
        at_leaves[leaf[row], 0] += gradient[row]
        at_leaves[leaf[row], 1] += fisher[row]
    for node in range(width - 1, 0, -1):
        for part in range(2):
            nodes[node, part] = nodes[2 * node, part] + nodes[2 * node + 1, part]
    for node in range(1, len(nodes)):
        value = nodes[node // 2, 2]
        if node == 1 or (counts[node] >= fewest and counts[node ^ 1] >= fewest):
            value -= (nodes[node, 0] + nodes[node, 1] * value) / (nodes[node, 1] + penalty)
        nodes[node, 2] = value


def grow(
    codes: np.ndarray,
    shapes: np.ndarray,
    outputs: np.ndarray,
    gradient: np.ndarray,
    fisher: np.ndarray,
    plan: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    rules: tuple[float, float, float, float, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Boost several trees on one quadratic model of the loss, and return their splits and leaves.

    `outputs` is (outputs, rows), and is updated. `gradient` and the diagonal `fisher` cover only
    its first rows, the ones to train on. `shapes` has each feature's number of codes, the log of
    the codes in a histogram's cell, and whether they are ordered.

    The `plan` has each tree's candidates at each depth, the output that its splits serve, and where
    its rows' lots start among the uniform numbers that follow.
    """
    (trees, depths), (width, count) = plan[0].shape[:2], gradient.shape
    splits = np.empty((trees, depths, 3), np.int32)
    leaves = np.empty((trees, 1 << depths, width), np.float32)
    sample = np.empty(count + 1, np.uint32), np.empty(count, np.int64), np.empty(count, np.uint8)
    by_node = np.empty(2 << depths, np.int64), np.empty((2 << depths, 3))
    leaf, spare = np.empty(codes.shape[1], np.uint8), np.empty(258 << (depths - 1), np.int64)
    room = *sample, *by_node, leaf, spare, np.empty(1 << depths, np.float32)
    _grow(codes, shapes, outputs, gradient, fisher, plan, rules, room, splits, leaves)
    return splits, leaves


@loop
def _grow(
    codes: np.ndarray,
    shapes: np.ndarray,
    outputs: np.ndarray,
    gradient: np.ndarray,
    fisher: np.ndarray,
    plan: tuple[np.ndarray, ...],
    rules: tuple[float, float, float, float, int],
    room: tuple[np.ndarray, ...],
    splits: np.ndarray,
    leaves: np.ndarray,
) -> None:
    candidates, served, starts, lots = plan
    rate, share, penalty, longest, fewest = rules
    rows, packed, sampled_leaf, counts, nodes, leaf, spare, steps = room
    count = gradient.shape[1]
    for tree in range(len(splits)):
        g, h = gradient[served[tree]], fisher[served[tree]]
        size, _, unit = _sample(g, h, share, lots[starts[tree] :], rows, packed)
        for row in range(len(leaf)):
            leaf[row] = 0
        for depth in range(splits.shape[1]):
            for at in range(size):
                sampled_leaf[at] = leaf[rows[at]]
            feature, low, high = _best_split(
                codes,
                shapes,
                candidates[tree, depth],
                rows[:size],
                packed,
                sampled_leaf,
                depth,
                penalty / float(unit) + 1,
                spare,
            )
            splits[tree, depth, 0], splits[tree, depth, 1] = feature, low
            splits[tree, depth, 2] = high
            _descend(codes[feature], low, high, leaf)
        _count_rows(leaf[:count], counts)
        for output in range(len(gradient)):
            g, h, own = gradient[output], fisher[output], outputs[output]
            _fill_nodes(leaf, g, h, counts, penalty, fewest, nodes)
            for at in range(len(steps)):
                value = min(max(nodes[len(steps) + at, 2], -longest), longest)
                steps[at] = leaves[tree, at, output] = rate * value
            for row in range(count):
                step = steps[leaf[row]]
                own[row] += step
                g[row] += h[row] * step
            for row in range(np.uintp(count), np.uintp(len(own))):
                own[row] += steps[leaf[row]]
