"""The branch and bound, from the top down.

driver        runs subproblems within a budget
handover      takes problems from a queue, and gives leaves to a GPU
roots         starts a well-conditioned problem of a stack without the splitter; also on a GPU
splitter      takes a subproblem, and either branches or starts a descent
free_columns  what the fixed set leaves of the other columns
refit         the splitter's bounds, from a fresh QR
rules         which sets of terms are valid models
householder   the QR
warp          runs a descent on each warp of a GPU, and moves branches between warps
descent       the fast depth-first search of one leaf; this and all below also run on a GPU
below         its steps on the Gram matrix: include, scan pairs
above         its steps on the inverse: exclude, and the order and dominance bounds
relaxation    the relaxation bound
perspective   the relaxed fit from which that starts
pooling       the same for terms of several columns
backoff       which bounds a node tries
branching     the column to branch on
order         the largest values of a row
incumbents    the models found, and the limits that they set
layout        where everything lies in the arrays
"""
