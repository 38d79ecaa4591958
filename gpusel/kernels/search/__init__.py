"""The branch and bound, from the top down.

driver        runs subproblems within a budget
handover      takes problems from a queue, and gives leaves to a GPU
splitter      refits a subproblem by QR, and either branches or starts a descent
rules         which sets of terms are valid models
householder   the QR
warp          runs a descent on each warp of a GPU, and moves branches between warps
descent       the fast depth-first search of one leaf; this and the four below also run on a GPU
below         its steps on the Gram matrix: include, scan pairs
above         its steps on the inverse: exclude, bound
order         the largest values of a row
incumbents    the models found, and the limits that they set
layout        where everything lies in the arrays
"""
