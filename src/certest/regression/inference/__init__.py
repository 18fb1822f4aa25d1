"""Standard errors, tests, exact intervals, prediction intervals and the shape of the residuals."""
