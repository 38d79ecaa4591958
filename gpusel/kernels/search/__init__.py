"""The branch and bound, from the top down.

driver        runs subproblems within a budget
splitter      refits a subproblem by QR, and either branches or starts a descent
householder   the QR
descent       the fast depth-first search of one leaf; this and the three below also run on a GPU
below         its steps on the Gram matrix: include, scan pairs
above         its steps on the inverse: exclude, bound
incumbents    the models found, and the limits that they set
layout        where everything lies in the arrays
"""
