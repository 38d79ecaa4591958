# For editors and type checkers, which cannot follow the lazy imports of __init__.py.
from gpusel import batch as batch
from gpusel import estimators as estimators
from gpusel import r as r
from gpusel.api.all_subsets import all_subsets as all_subsets
from gpusel.api.average import average as average
from gpusel.api.compare import compare as compare
from gpusel.api.fit import fit as fit
from gpusel.api.ridge import ridge as ridge
from gpusel.api.search import best_model as best_model
from gpusel.api.search import best_subsets as best_subsets
from gpusel.batch import Batch as Batch
from gpusel.errors import InputError as InputError
from gpusel.errors import Interrupted as Interrupted
from gpusel.errors import TimeLimitWarning as TimeLimitWarning
from gpusel.inputs.examples import example as example
from gpusel.inputs.files import read_chunks as read_chunks
from gpusel.inputs.files import read_table as read_table
from gpusel.r.crosscheck import crosscheck as crosscheck
from gpusel.reduction.factor import Factor as Factor
from gpusel.resampling import CrossValidation as CrossValidation
from gpusel.resampling import Stability as Stability
from gpusel.resampling import cross_validate as cross_validate
from gpusel.resampling import stability as stability
from gpusel.results.average.average import Average as Average
from gpusel.results.glm.fit import GlmFit as GlmFit
from gpusel.results.linear.fit import Fit as Fit
from gpusel.results.ridge.fit import RidgeFit as RidgeFit
from gpusel.results.subsets.comparison import Comparison as Comparison
from gpusel.results.subsets.selection import Selection as Selection
from gpusel.results.text.report_table import ReportTable as ReportTable
from gpusel.store.archive import load as load

__version__: str
