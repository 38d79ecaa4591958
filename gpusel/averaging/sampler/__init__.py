"""The parts of a sampled average, which `averaging.sampling` puts together.

runner   the chains' states, and the calls into `kernels.sampler`
seeking  short exact searches for heavy models
leaders  the heavy models that are known, where chains start and between which they jump
rare     further runs of the chains, which favour the terms that the first seldom drew
shares   each model's weight, from the draws of all runs
"""
