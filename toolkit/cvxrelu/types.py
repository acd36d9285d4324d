"""The types that are returned and never built by a caller, for annotations and for `isinstance`."""

from cvxrelu.auditing.own_model import ModelAudit
from cvxrelu.auditing.report import Audit, Verdict
from cvxrelu.auditing.table import Crosscheck
from cvxrelu.checker import Proof
from cvxrelu.core import Bound, Certificate, LocalCertificate, Round, Settings
from cvxrelu.finite_problem import GridProblem
from cvxrelu.fitting.paths import Path
from cvxrelu.fitting.result import FitResult, Selection
from cvxrelu.functions.domain import NormEstimate
from cvxrelu.interpolation.result import Comparison, InterpolationResult, MarginResult
from cvxrelu.modelling.intervals import Binding
from cvxrelu.modelling.result import ModelResult
from cvxrelu.segmented.inference.no_kink import KinkTest
from cvxrelu.segmented.result import BreakpointResult, KinkChoice

__all__ = [
    "Audit",
    "Binding",
    "Bound",
    "BreakpointResult",
    "Certificate",
    "Comparison",
    "Crosscheck",
    "FitResult",
    "GridProblem",
    "InterpolationResult",
    "KinkChoice",
    "KinkTest",
    "LocalCertificate",
    "MarginResult",
    "ModelAudit",
    "ModelResult",
    "NormEstimate",
    "Path",
    "Proof",
    "Round",
    "Selection",
    "Settings",
    "Verdict",
]
