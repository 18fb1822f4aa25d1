# Every step on tiny problems, in seconds: `make quick`.
output: results/quick
run: [quick, quick_regression]
studies:
  quick:
    kind: deconvolution
    n: 8
    kernel: geometric
    repeats: {samples: 32, redrawn: true}
    evaluation: {signals: 4, trials: 25}
    audit: {trials: 200}
    figure: errors
    sweep:
      gamma: [1e-3, 1e-2]
    estimators:
      nominal: {nominal: true}
      linear: {}
      polyhedral: {method: polyhedral}
      repeated: {method: repeated_linear}
    ratios:
      slack: [linear, worst quantile]
  quick_regression:
    kind: outlier_recovery
    rows: 30
    steps: 4
    trials: 3
