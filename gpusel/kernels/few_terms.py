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
    # 1. Fit every set of terms.
    fit_every_set(matrix, starts, work, size, rss)

    # 2. Find the least values of the RSS of each size, among the valid sets.
    for each_size in range(leading.shape[0]):
        for place in range(leading.shape[1]):
            leading[each_size, place] = INF
    for model in range(len(rss)):
        if is_valid(model, needs, forced):
            insert_in_order(leading[size[model]], rss[model])
        else:
            rss[model] = INF

    # 3. The last of those is the cutoff. Allow twice the width of a tie, since under a criterion a
    # tie is measured from another size's RSS.
    last = leading.shape[1] - 1
    for each_size in range(leading.shape[0]):
        leading[each_size, last] += 2 * tie_width(leading[each_size, last])

    # 4. Move the models within the cutoff to the front.
    count = 0
    for model in range(len(rss)):
        if rss[model] < INF and rss[model] <= leading[size[model], last]:
            for term in range(len(needs)):
                members[count, term] = holds(model, term)
            size[count] = size[model]
            rss[count] = rss[model]
            count += 1
    return count


def fit_every_set(matrix: Floats2, starts: Ints1, work: Floats3, size: Ints1, rss: Floats1) -> None:
    """Fit every set of terms by modified Gram-Schmidt, depth first, so that each costs one step.

    matrix     (rows, columns + 1): columns of full rank, and then the response
    starts     (terms + 1,): term t has the columns from starts[t] up to starts[t + 1]
    work       (terms + 1, columns + 1, rows): work[d] has the residuals on the set's first d terms
    size, rss  (2^terms,): the result. In an index, bit t says whether the set holds term t
    """
    rows, columns = matrix.shape
    response = columns - 1
    for column in range(columns):
        for row in range(rows):
            work[0, column, row] = matrix[row, column]
    size[0] = 0
    rss[0] = product(work[0], response, response)

    terms = len(starts) - 1
    model = 0
    depth = 0
    term = 0  # the next one to try
    while term < terms or model != 0:
        if term < terms:  # go down: add the term
            project_out(work[depth], work[depth + 1], starts[term], starts[term + 1])
            larger = model | (1 << term)
            size[larger] = size[model] + starts[term + 1] - starts[term]
            new_rss = product(work[depth + 1], response, response)
            # What is left of an exact fit is only rounding, so all such fits tie at 0.
            rss[larger] = new_rss if new_rss > EXACT_RSS else 0.0
            model = larger
            depth += 1
        else:  # go back: take the last term out, and try those after it
            term = terms - 1
            while not holds(model, term):
                term -= 1
            model -= 1 << term
            depth -= 1
        term += 1


def project_out(source: Floats2, target: Floats2, start: int, stop: int) -> None:
    """Add one term to a fit, by a step of modified Gram-Schmidt for each of its columns.

    `source` and `target` have shape (columns, rows), with the response last. The term has the
    columns from `start` up to `stop`. `target` gets the later columns of `source`, less their parts
    along those.
    """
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
    """The inner product of two columns of the data, which are stored as the rows of `columns`."""
    total = 0.0
    for row in range(columns.shape[1]):
        total += columns[first, row] * columns[second, row]
    return total


def holds(model: int, term: int) -> bool:
    """Whether a model holds a term. The model is a whole number, whose bit t is for term t."""
    return (model >> term) & 1 == 1


def is_valid(model: int, needs: Ints1, forced: int) -> bool:
    """Whether a model holds all the `forced` terms, and all that its own terms need.

    Each set of terms is a whole number, in which bit t stands for term t. needs[t] is the set
    without which term t cannot enter, under the hierarchy.

    Only such models compete in the search.
    """
    needed = forced
    for term in range(len(needs)):
        if holds(model, term):
            needed |= needs[term]
    return model & needed == needed


def insert_in_order(values: Floats1, value: float) -> None:
    """Keep the least values seen so far in the rising vector `values`, given one more.

    If the new one is below the last, it is inserted in order, and the last drops out.

    The last entry is thus the cutoff for the len(values) best models of a size.
    """
    place = len(values) - 1
    if value < values[place]:
        while place > 0 and value < values[place - 1]:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value


CONTENDERS = Kernel(contenders, vectorise=False)
