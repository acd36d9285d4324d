"""The types that every task shares: networks, data, shapes, and the bases of settings and results."""

from cvxrelu.core.certificate import Bound, Certificate, LocalCertificate, percent, relative_gap, rounded_down
from cvxrelu.core.data import Data, Scaling, pooled
from cvxrelu.core.dual_result import DualResult
from cvxrelu.core.header import Groups, Header, Interactions
from cvxrelu.core.network import Network, kink_positions
from cvxrelu.core.network_class import NetworkClass
from cvxrelu.core.result import Result
from cvxrelu.core.settings import LossSettings, NetworkSettings, Settings
from cvxrelu.core.shapes import Shape
from cvxrelu.core.status import Round, Status
