"""The types that are returned and never built by a caller, for annotations."""

from cvxrelu.auditing.report import Audit, Verdict
from cvxrelu.auditing.table import Crosscheck
from cvxrelu.checker import Proof
from cvxrelu.core import Certificate, Comparison, KinkChoice, LocalCertificate, Round, Selection, Settings
from cvxrelu.fitting.paths import Path
from cvxrelu.functions.domain import NormEstimate
from cvxrelu.inference.no_kink import KinkTest
from cvxrelu.modelling import GridProblem

__all__ = [
    "Audit",
    "Certificate",
    "Comparison",
    "Crosscheck",
    "GridProblem",
    "KinkChoice",
    "KinkTest",
    "LocalCertificate",
    "NormEstimate",
    "Path",
    "Proof",
    "Round",
    "Selection",
    "Settings",
    "Verdict",
]
