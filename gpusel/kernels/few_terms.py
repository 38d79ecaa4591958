"""Every model of a few terms, for calls so small that array code would spend all on overhead.

A model's RSS is the squared length of the response, once the model's columns are projected out of
it (modified Gram-Schmidt). Models are visited depth first, so each costs only its last term.

A set of terms is written as a whole number, in which bit t says whether it holds term t.
"""

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.signature import Flags2, Floats1, Floats2, Floats3, Ints1
from gpusel.rounding import EXACT_RSS, tie_width

INF = float("inf")


def contenders(
    matrix: Floats2,
    starts: Ints1,
    needs: Ints1,
    forced: int,
    work: Floats3,
    leading: Floats2,
    members: Flags2,
    size: Ints1,
    rss: Floats1,
) -> int:
    """Write the valid models that may be among the best of their size. Returns their number.

    matrix   (rows, columns + 1): columns of full rank, and then the response
    starts   (terms + 1,): term t has the columns from starts[t] up to starts[t + 1]
    needs    (terms,): the set of terms without which each cannot enter
    forced   the set of terms that every model holds
    work     (terms + 1, columns + 1, rows): scratch
    leading  (columns + 1, nbest): scratch, for the least values of the RSS of each size
    members, size, rss   the result, with room for 2^terms models
    """
    fit_every_set(matrix, starts, work, size, rss)
    for each_size in range(leading.shape[0]):
        for place in range(leading.shape[1]):
            leading[each_size, place] = INF
    for model in range(len(rss)):
        if is_valid(model, needs, forced):
            insert_in_order(leading[size[model]], rss[model])
        else:
            rss[model] = INF

    last = leading.shape[1] - 1
    for each_size in range(leading.shape[0]):
        # Twice the width, since under a criterion a tie is measured from another size's RSS.
        leading[each_size, last] += 2 * tie_width(leading[each_size, last])

    count = 0
    for model in range(len(rss)):
        if rss[model] < INF and rss[model] <= leading[size[model], last]:
            for term in range(len(needs)):
                members[count, term] = model >> term & 1
            size[count] = size[model]
            rss[count] = rss[model]
            count += 1
    return count


def fit_every_set(matrix: Floats2, starts: Ints1, work: Floats3, size: Ints1, rss: Floats1) -> None:
    """Fill in each set's size and RSS. work[d] has the columns less the set's first d terms."""
    rows, columns = matrix.shape
    for column in range(columns):
        for row in range(rows):
            work[0, column, row] = matrix[row, column]
    size[0] = 0
    rss[0] = product(work[0], columns - 1, columns - 1)

    terms = len(starts) - 1
    model = 0
    depth = 0
    term = 0  # the next one to try
    while term < terms or model:
        if term < terms:
            project_out(work[depth], work[depth + 1], starts[term], starts[term + 1])
            larger = model | 1 << term
            size[larger] = size[model] + starts[term + 1] - starts[term]
            left = product(work[depth + 1], columns - 1, columns - 1)
            rss[larger] = left if left > EXACT_RSS else 0.0
            model = larger
            depth += 1
        else:  # go back: take the last term out, and try those after it
            term = terms - 1
            while not model >> term & 1:
                term -= 1
            model -= 1 << term
            depth -= 1
        term += 1


def project_out(source: Floats2, target: Floats2, start: int, stop: int) -> None:
    """Give `target` the later columns of `source`, less their parts along those from `start` on."""
    columns, rows = source.shape
    for column in range(start, columns):
        for row in range(rows):
            target[column, row] = source[column, row]
    for pivot in range(start, stop):
        square = product(target, pivot, pivot)
        for column in range(pivot + 1, columns):
            slope = product(target, pivot, column) / square
            for row in range(rows):
                target[column, row] -= slope * target[pivot, row]


def product(columns: Floats2, first: int, second: int) -> float:
    total = 0.0
    for row in range(columns.shape[1]):
        total += columns[first, row] * columns[second, row]
    return total


def is_valid(model: int, needs: Ints1, forced: int) -> bool:
    needed = forced
    for term in range(len(needs)):
        if model >> term & 1:
            needed |= needs[term]
    return model & needed == needed


def insert_in_order(values: Floats1, value: float) -> None:
    """Keep the least values, rising."""
    place = len(values) - 1
    if value < values[place]:
        while place > 0 and value < values[place - 1]:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value


CONTENDERS = Kernel(contenders, vectorise=False)
