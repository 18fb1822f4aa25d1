#import "results.typ": *

#let example = settings("figure1")
#let figure1 = rows("figure1")

= Inverse problems with an uncertain matrix

We observe
$ omega = (A + sum_(a = 1)^q eta_a A_a) x + xi, quad x in cal(X), $
and want $B x$. The noise $xi$, of scale $sigma$, and the coefficients $eta$, of scale one, are
random with mean zero. The signal set $cal(X)$ is an _ellitope_, such as an ellipsoid, a box or an
intersection of these. An estimate has _radius_ $r$ if, for every $x in cal(X)$, its error exceeds
$r$ with probability at most $epsilon$.

== The estimates

A _linear_ estimate is $H^top omega$. Write $|M|_cal(X)$ for the largest $|M x|_2$ over $cal(X)$,
which a semidefinite relaxation bounds. The error has a bias $b$ and two random parts:
$ b = |B - H^top A|_cal(X), quad s_1 = sigma |H|_F, quad
  s_2 = |[H^top A_1; dots; H^top A_q]|_cal(X). $
For sub-Gaussian disturbances and the Euclidean norm, [1] proves the radius
$b + (1 + sqrt(2 ln(2 slash epsilon))) (s_1 + s_2)$, its (10). Under finite variance alone, the sum
$b + s_1 + s_2$, its (13), bounds the root-mean-square error, and a geometric median of repeated
estimates turns that into a radius.

A _polyhedral_ estimate is $B u$, where $u in cal(X)$ minimises $|H^top (A u - omega)|_oo$. Its
contrast $H$ comes from the semidefinite program (30) by randomised rounding, and (24) gives its
radius.

Each program is a convex function of a few norms of affine images of $H$. We solve it in that form,
and stop on a proved duality gap. The solver only proposes: the radius is evaluated afresh from $H$
and its multipliers, so a solver that stops early gives a larger radius and never a false one.

== The paper's example

The matrix is a causal convolution of a signal of length #example.n, whose first #example.estimated
entries are wanted. The noise has $sigma = #exact(example.sigma)$, each tap of the kernel has a
Gaussian error of deviation $gamma$, and $epsilon = #exact(example.epsilon)$. The signals satisfy
$sum_i i^2 (D x)_i^2 <= 1$ for a cosine transform $D$.

The paper does not give its kernel, the type of its transform, its values of $gamma$, its test
signals or its number of trials, so its figures can be reproduced in kind and not digit for digit.
We take a Hann window of unit sum and the orthonormal DCT-II, and draw
#example.evaluation.trials observations of each of #example.evaluation.signals random signals on the
boundary of $cal(X)$.

#let largest = most(column(figure1, "gamma"))
#let at-largest(name) = only(figure1, gamma: largest, estimator: name)
@figure1 and @radii compare the robust designs with _nominal_ ones, which take the matrix to be
exact. The two agree while $gamma$ is small. At $gamma = #exact(largest)$ the robust radius is
#bound(at-largest("robust (10)").radius) and the nominal one #bound(at-largest("nominal (10)").radius),
while ignoring the data gives #bound(at-largest("robust (10)").trivial_radius). @figure2 adds the
polyhedral estimate, whose errors are like the linear ones under a looser bound.

#plot("figure1")[
  The experiment of Figure 1 in [1]. Boxes show the quartiles of the error, and whiskers its 5th and 95th
  percentiles. Bars are the bounds under the actual uncertainty. Crosses are the audit's
  $(1 - epsilon)$-quantiles (@audit).
] <figure1>

#listing(
  figure1.filter(row => row.estimator.ends-with("(10)")),
  (
    ($gamma$, row => exact(row.gamma)),
    ([estimate], row => row.estimator),
    ([radius], row => bound(row.radius, digits: 4)),
    ([design's gap], row => percent(row.gap, decimals: 3)),
    ([median error], row => num(row.error_p50)),
    ([95th percentile], row => num(row.error_p95)),
    ([coverage], row => percent(row.coverage, decimals: 1)),
  ),
  [The estimates of @figure1 that are designed by (10).],
  text: 2,
) <radii>

#plot("figure2")[The experiment of Figure 2 in [1], drawn as in @figure1.] <figure2>

== A measured signal

#let sun = settings("sunspots")
#let (robust, nominal) = ("robust", "nominal").map(name => only(rows("sunspots"), estimator: name))
@sunspots blurs #sun.n yearly sunspot numbers with the same kernel, at $gamma = #exact(sun.gamma)$
and $sigma = #exact(sun.sigma)$. The signal set is an ellipsoid about the level #exact(sun.level)
that penalises periods shorter than #exact(sun.period) years; we chose its size so that it contains
the record. The robust radius is #bound(robust.radius), against #bound(robust.trivial_radius) with no
data and #bound(nominal.radius) for the nominal design. Over #robust.trials draws the median errors are
#num(robust.error_p50) and #num(nominal.error_p50).

#plot("sunspots")[
  One observation of the sunspot record, and two estimates of its first #sun.estimated years.
  Errors and radii are Euclidean norms over those years. The data are from NOAA's National
  Geophysical Data Center, through statsmodels, and are in the public domain.
] <sunspots>
