"""
A table with bad rows
=====================

The data are those of Efron, Hastie, Johnstone and Tibshirani (2004), which ship with scikit-learn:
the progress of diabetes over a year, in 442 patients.
"""

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.linear_model import HuberRegressor, LinearRegression

import certest as ce

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X = X[["age", "bmi", "bp", "s5"]]

# %%
# Suppose that the decimal point of the body mass index was lost in eight rows. The summary names
# those rows, and says why they were excluded.

spoilt = X.copy()
spoilt.loc[::60, "bmi"] *= 10
fit = ce.RobustRegressor().fit(spoilt, y)
print(fit.summary())
fit.plot().savefig("regression.png", dpi=150)

# %%
# Such rows drag least squares and Huber's fit, which then find almost no effect of the index.

clean = ce.RobustRegressor().fit(X, y)
slopes = pd.DataFrame(
    {
        "certest, clean": clean.coef_,
        "certest": fit.coef_,
        "least squares": LinearRegression().fit(spoilt, y).coef_,
        "Huber": HuberRegressor(max_iter=1000).fit(spoilt, y).coef_,
    },
    X.columns,
)
print(slopes.round(2))

# %%
# Exact intervals assume only that the errors are independent and symmetric, in all but the stated
# number of rows. Each such row widens them.

print(clean.conf_int(method="exact"))
print(fit.conf_int(method="exact", outliers=8))

# %%
# Prediction intervals do not even need the model to be right.

print(fit.predict_interval(X.tail(3)))
