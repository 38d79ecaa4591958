"""The local search on the CPU: a tabu search that adds, drops and swaps terms.

It works on inner products, which square the condition number. So it only proposes models, and a
QR then scores them. `layout` has its arrays, `tableau` their updates, `moves` the choice of a
move, and `walk` the entry point.
"""
