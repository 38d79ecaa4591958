"""Random logistic and Poisson problems, and the brute force that the search must equal."""

import numpy as np

from gpusel.backend import NUMPY
from gpusel.glm.engine import GlmEngine
from gpusel.glm.families import family_named
from gpusel.glm.problem import make_glm_problem
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Terms
from gpusel.reduction.blocks import reduce_block


def engine_of(rows, family, terms=None, intercept=True, dispersion=None):
    terms = terms or Terms.singles([f"x{j + 1}" for j in range(rows.x.shape[1])])
    factor = reduce_block(Block(rows.x, rows.y[:, None], rows.prior), intercept, NUMPY)
    return GlmEngine(make_glm_problem(rows, terms, factor, family_named(family), dispersion))


def chosen(outcome):
    return [tuple(np.flatnonzero(members).tolist()) for members in outcome.models.members]
