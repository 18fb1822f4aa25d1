= Intervals that use the data <intervals>

A radius is fixed before the data, for the worst signal of a symmetric set. Users often know more,
such as #box[$x >= 0$], and their signal is rarely the worst. This section gives the arguments in brief; the
manual has them whole.

*The principle.* Before seeing $omega$, fix tests that the true $x$ fails with probabilities that add
up to $epsilon$. The set $C$ of signals in $cal(X)$ that pass them all then holds $x$ with probability
at least $1 - epsilon$. So the least and greatest $b^top u$ over any superset of $C$ cover $b^top x$,
for all rows $b$ of $B$ together. Only the tests spend probability, so the superset may follow the
data, and an empty $C$ contradicts the model. A guess of the signal only chooses the tests: a wrong one
costs width, and never coverage.

*The tests.* They are a contrast $h$ for each end, each reading alone, and, if the matrix is exact, a
ball of all residuals. With independent errors, a signal $u$ passes along $h$ if
$ h^top (omega - A u) <= |h|^top (ell + D |u|) + c thin (h^top N h + sum_a (h^top A_a u)^2)^(1 slash 2). $
Here $ell$ limits the bounded noise, $D$ is the matrix's tolerance, $N$ is the scale matrix of the
random noise, and $c$ is the quantile of its class.

*Counts.* For Poisson counts of means $mu$, and $theta > 0$, let
$K(theta) = sum_i mu_i (e^(theta h_i) - 1 - theta h_i)$. By Chernoff's bound, the $(1 - delta)$-quantile
of $h^top (omega - mu)$ is at most $(K(theta) + ln(1 slash delta)) slash theta$, which is linear in $mu$.
Every $theta$ bounds the same quantile, so $theta$ may follow the data. The Berry–Esseen theorem under
the tilted law wins back part of the bound's excess at large counts.

*Replicates.* A third of each column's specimens choose the contrasts. The others give a mean and a
sample variance along $h$, and each column's term under the root takes Student's quantile in place
of $c$. Divided by the true variance, the sum is a convex combination of $chi^2$ variables that each have
the right level. The tail of a squared normal is convex, so by Jensen's inequality the test holds for normal
specimens of any covariance.

*Bad readings.* If $d$ readings may be arbitrary, $u$ passes when all but some $d$ readings pass their
own tests. The true signal passed them all before any was spoilt. This joins the uncertain matrix of
[1] to the gross errors of [2].

*The ends.* On a box, $u_k^2$ lies below its chord and a root below its tangents, so each test implies a
linear inequality $G u <= g$. Any multipliers $y >= 0$ give
$b^top u >= (b + G^top y)^top u - y^top g$, and what is left of the slope is charged to the box. The ends
give a smaller box, and this repeats. A solver that fails only widens the intervals. Ours is a dual
active-set method, which starts all ends of an observation from one shared solution.

*Shared errors.* A gain $g$ that all readings share lies in a known interval, except with a share of
$epsilon$. The tests are made on $z = g x$, and the pairs $(z, g)$ with $z slash g$ in a polyhedron form
a polyhedron, so each end is a linear-fractional program. The mean of a background that was itself
counted is a further unknown, and its count a further reading.

*The margin.* As the data fit worse, $C$ shrinks to a point before it is empty, so a model that is
slightly wrong would give the narrowest intervals. The tests as stated therefore only decide whether the
model is contradicted. For the ends, each limit is raised until the estimate passes it with a fixed share of
the slack that typical data leave. That enlarges $C$, and so is always valid.

*Pictures.* For a convolution we take a filter of finite support, and certify the region whose window
lies inside the frame. The filter's bias is split into short filters of the scene and of its
differences, whose norms the signal set limits. Padded with zeros, each is a piece of a circulant, so the
norms that a radius needs are bounded by maxima and sums over frequencies.

*Regression and identification.* Take any fit, with residuals $r_k$, and let the noise be at most $e$.
In a sound row the fit's error $Lambda$ has $|Lambda x_k| <= e + |r_k|$. The sound rows carry at least
$1 - r(d)$ of the loss, so $sum_k |Lambda x_k| <= sum_k (e + |r_k|) slash (1 - r(d))$. That gives a box, in
which rows that are surely bad are dropped and linear programs narrow the ends. In a plant's equations
the noise's limit depends on the true coefficients. So a limit $e$ gives a box, which gives a new limit
$F(e)$. The true limit has $e <= F(e)$, and $F(e) slash e$ does not rise, so any $e_0 > F(e_0)$ exceeds it.
