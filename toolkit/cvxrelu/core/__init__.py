"""What users hold: networks, data, shapes and results."""

from cvxrelu.core.certificate import Certificate, LocalCertificate, relative_gap, rounded_down
from cvxrelu.core.data import Data, Scaling, pooled
from cvxrelu.core.header import Groups, Header, Interactions
from cvxrelu.core.network import Network, kink_positions
from cvxrelu.core.records import Comparison, KinkChoice, Round, Selection, Settings, Status
from cvxrelu.core.result import Result
from cvxrelu.core.shapes import Shape
