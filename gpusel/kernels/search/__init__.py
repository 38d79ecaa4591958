"""The exact branch and bound for least squares. docs/methods/search.md has the method.

Read `layout` first, which has the notation and the arrays, and then `descent`.

On the CPU alone:

    driver        the entry point, which runs open subproblems within a budget
    handover      takes problems from a queue, and gives leaves to a GPU
    splitter      takes a subproblem, and either branches on it or starts a descent
    free_columns  what is left of the free columns once the fixed ones are projected out
    refit         the splitter's bounds, from a fresh QR
    rules         which sets of terms are valid models
    householder   the QR

On the CPU and on a GPU:

    roots         starts a well-conditioned problem of a stack without the splitter
    descent       the fast depth-first search of one leaf
    below         its steps on the Gram matrix G: including a column, and the pair scan
    above         its steps on the inverse H: excluding a column, and the order and dominance bounds
    relaxation    the relaxation bound
    perspective   the relaxed fit from which that bound starts
    pooling       the same bound for terms of several columns
    backoff       which bounds a node tries
    branching     the column to branch on
    order         the largest values of a row
    incumbents    the models that are found, and the cutoffs that they set

On a GPU alone:

    warp          the entry points, which run a descent on each warp
"""
