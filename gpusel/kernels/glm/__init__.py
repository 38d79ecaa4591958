"""The fits and the branch and bound of logistic and Poisson models, from the top down.

tree          the depth-first search, within a budget
nodes         a node's terms, sizes and rules
relaxation    the relaxation bound
worths        its last step: the most that some terms can be worth together
perspective   the relaxed fit from which it starts
order         the bounds on the models that lack a term, and the order bound
newton        a fit, with the plain bound that certifies it
basis         the inverse of X'WX, also for dependent columns
products      the passes over the columns
means         the passes over the rows: means, deviances and the cost of moving a mean
layout        where everything lies in the arrays

docs/glm-search.md derives the bounds. These kernels are for the CPU alone.
"""
