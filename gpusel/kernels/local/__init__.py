"""The local search on the CPU: a tabu search that adds, drops and swaps terms.

It works on inner products, which square the condition number. So it only proposes models, and a
QR then scores them.

    layout   the arrays
    tableau  their updates, as a column enters or leaves the model
    moves    the choice of a move
    walk     the entry point
"""
