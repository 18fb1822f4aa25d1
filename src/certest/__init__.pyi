from .regression.certificates.outliers import OutlierCertificate as OutlierCertificate
from .regression.certificates.outliers import UncertifiedWarning as UncertifiedWarning
from .regression.estimators.certify import certify_outliers as certify_outliers
from .regression.estimators.identification import ARXModel as ARXModel
from .regression.estimators.identification import identify as identify
from .regression.estimators.regressor import DependentColumnsWarning as DependentColumnsWarning
from .regression.estimators.regressor import RobustRegressor as RobustRegressor
from .regression.estimators.summary import RegressionSummary as RegressionSummary
