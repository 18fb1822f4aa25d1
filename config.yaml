# Every parameter of every study; docs/pipeline/sweeps.md explains the keys.

store: results/store        # the cache, addressed by hashes
output: results             # tables/, figures/ and manifests/ are published here
paper: paper/certest.pdf    # built when all studies run
run: null                   # the studies to run; null is all of them
point: {}                   # with one study, the one point to run, such as {gamma: 1e-2}

studies:
  # Bekri, Juditsky and Nemirovski, section 2.4. The later studies start from these settings.
  figure1: &example
    kind: deconvolution
    caption: >-
      Figure 1 of Bekri, Juditsky and Nemirovski: errors and bounds of the robust and the nominal
      linear estimates, designed by (10) and by (13).
    n: 32
    estimated: 16
    kernel: hanning
    uncertainty: taps
    gamma: 1e-2
    sigma: 1e-4
    noise: gaussian
    signals: smooth
    norm: l2
    epsilon: 0.05
    solver: native
    tol: 1e-4
    seed: 0
    evaluation: {law: gaussian, signals: 20, trials: 50}
    audit: {trials: 2000}
    figure: errors
    sweep:
      gamma: [1e-4, 1e-3, 1e-2, 1e-1]
    estimators:
      robust (10): {method: linear, bound: paper}
      robust (13): {method: linear, bound: paper, criterion: rms}
      nominal (10): {method: linear, bound: paper, nominal: true}
      nominal (13): {method: linear, bound: paper, criterion: rms, nominal: true}

  figure2:
    <<: *example
    caption: >-
      Figure 2 of Bekri, Juditsky and Nemirovski: errors and bounds of the robust linear and
      polyhedral estimates.
    tol: 1e-3
    batch: 1                # one job for each point, since most of its steps take milliseconds
    estimators:
      linear (10): {method: linear, bound: paper}
      linear (13): {method: linear, bound: paper, criterion: rms}
      polyhedral (30): {method: polyhedral, bound: paper}

  tightness: &tightness
    <<: *example
    caption: >-
      The paper's radius, certest's, and those of Tikhonov regularisation and truncated SVD at
      their best parameters, with the error quantile at the worst signal found.
    tol: 1e-3
    figure: bars
    batch: 1
    evaluation: {trials: 0}
    audit: {trials: 4000}
    sweep:
      kernel: [hanning, geometric]
      gamma: [1e-3, 1e-2, 1e-1]
    estimators:
      paper: {method: linear, bound: paper, noise: sub_gaussian}
      independent: {method: linear, noise: independent}
      Gaussian: {method: linear}
      Tikhonov: {method: tikhonov}
      truncated SVD: {method: truncated_svd}
    ratios:
      gaussian_gain: [paper, Gaussian]
      independent_gain: [paper, independent]
      gaussian_slack: [Gaussian, worst quantile]
      tikhonov_excess: [Tikhonov, Gaussian]
      truncated_svd_excess: [truncated SVD, Gaussian]

  other_kernels:
    <<: *tightness
    caption: The comparison of the study "tightness" on two other kernels.
    sweep:
      kernel: [flat, jagged]
      gamma: [1e-3, 1e-2, 1e-1]

  polyhedral:
    <<: *tightness
    caption: >-
      The polyhedral estimate with the paper's rounding, and with certest's larger admissible set
      and polished columns.
    sweep:
      kernel: [hanning, geometric]
      gamma: [1e-3, 1e-2]
    estimators:
      paper: {method: polyhedral, bound: paper}
      certest: {method: polyhedral}
    ratios:
      polyhedral_gain: [paper, certest]

  repeated:
    <<: *tightness
    caption: >-
      Repeated observations of finite variance, each with its own matrix: the paper's geometric
      median and certest's choice.
    noise: finite_variance
    repeats: {samples: 64, redrawn: true}
    audit: {trials: 500}
    estimators:
      paper: {method: repeated_linear, bound: paper}
      certest: {method: repeated_linear}
    ratios:
      repeated_gain: [paper, certest]

  dropout:
    <<: *example
    caption: >-
      Each column of the matrix is lost with probability gamma: estimates from one observation
      and from repeats.
    tol: 1e-3
    batch: 1
    uncertainty: dropout
    repeats: {samples: 64, redrawn: true}
    audit: {trials: 500}
    sweep:
      gamma: [0.01, 0.05, 0.2]
    estimators:
      nominal: {method: linear, nominal: true}
      robust: {method: linear}
      repeated (paper): {method: repeated_linear, bound: paper, noise: finite_variance}
      repeated: {method: repeated_linear, noise: finite_variance}

  heavy_tails:
    <<: *example
    caption: >-
      Student-t noise and matrix errors, declared to have finite variance: estimates from one
      observation and from repeats.
    tol: 1e-3
    batch: 1
    noise: finite_variance
    repeats: {samples: 64, redrawn: true}
    evaluation: {law: student, signals: 20, trials: 50}
    audit: {trials: 500}
    sweep:
      repeats.samples: [32, 128]
    estimators:
      one observation: {method: linear}
      geometric median (paper): {method: repeated_linear, bound: paper}
      median of contrasts (paper): {method: repeated_polyhedral, bound: paper}
      repeated linear: {method: repeated_linear}

  box:
    <<: *example
    caption: Signals with 0 <= x <= 1, and the largest absolute error.
    n: 16
    estimated: 8
    kernel: geometric
    sigma: 1e-3
    signals: box
    norm: linf
    tol: 1e-2
    batch: 1
    sweep:
      gamma: [1e-3, 3e-3, 1e-2]
    estimators:
      linear (paper): {method: linear, bound: paper}
      linear: {method: linear}
      polyhedral (paper): {method: polyhedral, bound: paper}
      polyhedral: {method: polyhedral}

  sunspots:
    kind: sunspots
    caption: >-
      Yearly sunspot numbers (NOAA National Geophysical Data Center, public domain), blurred by an
      uncertain kernel and recovered.
    n: 128
    estimated: 120
    kernel: hanning
    gamma: 1e-2
    sigma: 0.1
    level: 60
    spread: 160
    period: 12
    epsilon: 0.05
    tol: 1e-3
    evaluation: {law: gaussian, signals: 1, trials: 1000}
    audit: {trials: 2000}
    estimators:
      robust: {method: linear}
      nominal: {method: linear, nominal: true}

  # Bako, section VI.
  bako_figure1:
    kind: outlier_gain
    rows: 200
    draws: 200              # designs of each system, for the percentiles of xi
    batch: 4
    sweep:
      system: [static, switched, linear, nonlinear]

  recovery:
    kind: outlier_recovery
    rows: 200
    columns: 3              # and an intercept
    noise: 0.01             # uniform within this
    outlier_size: 100       # the distance of the rival model that the outliers follow
    tolerance: 0.1          # the largest error that counts as recovery
    largest_share: 0.6
    steps: 24
    trials: 40
    methods: [LAD, "LAD, isotropic", Huber, least squares]
    batch: 2
    sweep:
      design: [gaussian, heavy-tailed]
      placement: [adversarial, random]

  public_data:
    kind: public_regression
    methods: [LAD, "LAD, unit rows", "LAD, isotropic", least squares]
    batch: 2
    sweep:
      data: [stackloss, engel]

  counterexamples:
    kind: counterexamples
    epsilon: 0.05
    n: 4                    # the case against the double sum in (30)
    size: 0.01
    m: 100                  # the cases against undeclared independence and fresh draws
    samples: 64
    trials: 2000

  # Real jobs, beside the usual tools.
  unfolding:
    kind: unfolding
    trials: 200
    epsilon: 0.05
    batch: 1
    sweep:
      spectrum: [two peaks, falling]

  mixing:
    kind: mixing
    replicates: 30          # specimens of each source in the library
    trials: 100
    batch: 1
    sweep:
      pooled: [1, 20]       # specimens of each source in the mixture

  sensors:
    kind: sensors
    tolerance: 0.01         # of each sensitivity
    noise: 0.01
    allowed: 2              # bad gauges that certest allows for
    trials: 200
    batch: 4
    sweep:
      gains: [scattered, drift]
      bad: [0, 2]

  calibration:
    kind: calibration
    standards: 40           # samples of known truth, drawn afresh in each trial
    trials: 100
    batch: 3
    sweep:
      fault: [none, gains, interferent]

  photograph:
    kind: photograph
    size: 256
    blur: 1.5               # pixels
    tap_error: 0.03         # relative
    sigma: 0.01
    trials: 20
    batch: 3
    sweep:
      picture: [camera, coffee, brick]

  bad_rows:
    kind: bad_rows
    rows: 200
    share: 0.1
    trials: 150
    batch: 3
    sweep:
      faults: [none, in y, in X]

  plant:
    kind: plant
    samples: 500
    noise: 0.5
    trials: 80
    batch: 3
    sweep:
      disturbance: [sensor noise, faulty sensor, process noise]
