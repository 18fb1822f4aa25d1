= Real instruments, tables and plants <methods>

The bounds above hold under a declared model, and with a hard limit on a regression's noise. Real data
seldom come with either. The methods of this section need less, and say what they assume instead. The
manual has their proofs, and their results on public data.

*Calibration.* Suppose that $n$ observations have known truths, and are exchangeable with a new one.
We regress the truths on the uncalibrated estimates, or by ridge regression on the readings, whichever has the
least leave-one-out error. For the intervals, try a value $t$ as the new truth, repeat that choice and the
fit on all $n + 1$ samples, and keep $t$ unless the new residual is among the
$floor((n + 1) epsilon)$ largest. All samples are treated alike, so the true $t$ is dropped with probability at most
$epsilon$, however wrong the matrix and the noise are. This is full conformal prediction. Each residual is
linear in $t$, so the ends have a closed form.

*Faulty rows.* A far-out row of regressors can drag LAD to itself. So the default starts from an
S-estimate, whose breakdown point is one half, and admits further rows by a forward search. Under a bend or
skewed noise the residuals grow by degrees, and the search admits every row. Rows that it cannot reach are
faults, and they are excluded only if the other rows reject the plain fit in a likelihood-ratio test.

*Exact intervals.* Deal the rows at random into $B$ batches, and fit each by LAD. If the errors are independent
and symmetric, each batch's coefficient is above the truth with probability at most one half. So the
$k$-th least and the $k$-th greatest of them miss with probability at most
$2 thin upright(P)("Binomial"(B, 1 slash 2) < k)$. An arbitrary row changes one batch, so with $d$ of them the
ends move out by $d$ places. Prediction intervals are split conformal, around a fitted model of the spread.

*Quantiles.* The loss of the quantile $tau$ is $|r| + t r$, with $t = 2 tau - 1$. Let $u$ be the error of the
fitted values. The argument of [2] carries over if $r(d)$ is replaced by the largest value of
$ (sum_(k in S) |u_k| + |t sum_k u_k| slash 2) / (sum_k |u_k|) $
over all such $u$ and all sets $S$ of $d$ rows. The fit survives $d$ outliers exactly when that is below one half.

*Identification.* We screen out the readings that are certainly wrong, and fit equation-error and output-error
models of many orders with a robust loss. Each then runs freely over blocks of the record that were held out.
The choice is the simplest stable model that is about as good as the best, and faults are listed against it.
Orders that are found in this way certify nothing: bounds on the coefficients need orders that the user states.
