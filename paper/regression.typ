#import "results.typ": *

= Regression with gross outliers

Each row $k$ of a table obeys $y_k = A x_k + f_k + e_k$, where the noise $e_k$ is bounded, and $f_k$
is zero in most rows and arbitrary in the others. The estimator of [2] minimises
$sum_k |y_k - A x_k|$ for some norm; with one output it is least absolute deviations (LAD). This section
studies that plain fit. By default the library also checks it against a high-breakdown fit (@methods).

Let $r(d)$ be the largest share of the loss $sum_k |Lambda x_k|$ that $d$ rows can carry, over all
$Lambda != 0$. It depends only on the regressors. While $r(d) < 1 slash 2$, the fit is exact under any
$d$ outliers and no noise. The last such $d$ is the paper's $pi^c$, and its Theorem 2 gives a lower
bound $T(xi)$ from the leverage of the one most influential row. We bound $r(d)$ by the sum of the
$d$ largest leverages, which is never worse, and more tightly by cones of $Lambda$ or by
the rows' moments. We compute it exactly where enumeration is affordable.
A _witness_, a set of outliers that does break the fit, closes the bracket from above. With noise,
$ |hat(A) - A|_F <= (2 sum_(k "clean") |e_k| + "gap") / (sigma thin (1 - 2 r(d))), $
where $sigma$ is the least loss of a $Lambda$ of unit norm, and the gap is the solver's duality gap.

== The paper's example

#let example = settings("bako_figure1")
#let gains = rows("bako_figure1").filter(row => row.outliers == "0")
#let tighter = gains.map(row => float(row.paper_threshold) / float(row.certified))
#let slack = gains.map(row => float(row.certified) / float(row.attained))

The paper draws its bound for four systems, each on one random draw of #example.rows rows.
@amplitudes places its values of $xi$ among #example.draws draws of ours, and @gains uses the draw
nearest to each. With no outliers, our bound is #num(least(tighter), digits: 2) to
#num(most(tighter), digits: 2) times smaller than the paper's, and at most #num(most(slack)) times
an error that the fit really makes.

#plot("bako_figure1")[
  The experiment of Figure 1 in [2]: the error for each unit of noise, against the share of outliers. The curve of
  Remark 5 is not valid in general (@counterexamples). Each dot is a fit to data built to do harm.
] <gains>

#let spread(row, name, show-as) = (
  ("05", "50", "95").map(percentile => show-as(row.at(name + "_p" + percentile))).join(" / ")
)
#listing(
  rows("bako_figure1_xi"),
  (
    ([system], row => row.system),
    ([the paper's $xi$], row => exact(row.paper_xi)),
    ([our $xi$], row => spread(row, "xi", value => fixed(value, 4))),
    ([certified count], row => spread(row, "count", str)),
  ),
  [The 5th, 50th and 95th percentiles over draws of each system.],
  text: 1,
) <amplitudes>

== Recovery, and real tables

#let recovery = settings("recovery")
#let certified = rows("recovery").filter(row => row.error_bound != "")
@recovery corrupts a growing share of #recovery.rows rows with outliers that follow a rival model.
The certified count is a worst case: outliers placed at random are survived well beyond it. Up to
that count, the largest error in any trial is
#percent(most(certified.map(row => float(row.largest_error) / float(row.error_bound)))) of its bound.

#plot("recovery")[
  The share of #recovery.trials trials whose error is at most #exact(recovery.tolerance). Vertical
  lines mark the certified and the breaking counts.
] <recovery>

#let counts = rows("public_data")
#let engel(method) = only(counts, data: "engel", method: method)
Any row weights that depend only on the regressors keep the theory. The paper scales each row to
unit length, which depends on the columns' units; _isotropic_ weights equalise the rows' leverage and
do not. On Engel's data (@counts), Theorem 2 certifies #engel("LAD").by_theorem_2 outliers, the exact
count is #engel("LAD").max_outliers, and isotropic weights raise it to
#engel("LAD, isotropic").max_outliers.

#listing(
  counts,
  (
    ([data], row => if row.data == "engel" [Engel] else [stack loss]),
    ([fit], row => row.method),
    ([rows], row => row.rows),
    ($xi$, row => fixed(row.xi, 4)),
    ([Theorem 2], row => row.by_theorem_2),
    ([leverages], row => row.by_leverages),
    ([certified], row => row.max_outliers),
    ([breaks at], row => row.breaks_at),
  ),
  [
    Outlier counts, with an intercept. The data are Brownlee's and Koenker and Bassett's, through
    statsmodels.
  ],
  text: 2,
) <counts>
