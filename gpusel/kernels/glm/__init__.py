"""The fits and the branch and bound of logistic and Poisson models, from the top down.

tree          the depth-first search, within a budget
backoff       whether a node tries the relaxation
relaxation    the relaxation bound
perspective   the relaxed fit from which it starts
moves         how far it moves each row's mean, and the damping that keeps those in range
worths        its last step: the most that some terms can be worth together
fits          a node's own model, and its full fit
order         the bounds on the models that lack a term, and the order bound
nodes         a node's terms, sizes and rules
newton        a fit, with the plain bound that certifies it
basis         the inverse of X'WX, also for dependent columns
products      the passes over the columns
means         the passes over the rows: means, deviances and the cost of moving a mean
layout        where everything lies in the arrays of a fit
search_layout the same for the search

docs/methods/glm-search.md derives the bounds. These kernels are for the CPU alone.
"""
