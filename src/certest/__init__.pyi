from .regression.certificates.outliers import OutlierCertificate as OutlierCertificate
from .regression.certificates.outliers import UncertifiedWarning as UncertifiedWarning
from .regression.estimators.certify import certify_outliers as certify_outliers
