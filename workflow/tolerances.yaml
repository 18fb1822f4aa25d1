# How far `make regenerate` lets a published number move. The last matching rule holds; text must
# be equal. `columns` and `where` take shell patterns, and a column is written table.column.

- {columns: ["*"], relative: 1e-4, absolute: 1e-9}

# A design stops anywhere within its `tol`, which is at most 1e-3 outside the study "box".
- {columns: ["*radius", "*.rms_bound", "*.relaxation", "*.a_priori", "*_gain", "*_excess"], relative: 5e-3}
- {columns: ["*.gap"], absolute: 2e-3}
- {columns: [box.radius, box.trivial_radius, box.relaxation, box.a_priori], relative: 0.02}
- {columns: [box.gap], absolute: 0.02}

# Contrasts of nearly equal radius differ in all else: in their errors, in their radius under the
# uncertainty that a nominal design ignores, and in which signal and law the audit finds worst.
- {columns: ["*.radius"], where: {estimator: "nominal*"}, relative: 0.03}
- {columns: ["*.error_p*", "*.error_rms", "*.worst_*", "*_slack"], relative: 0.1}
- {columns: ["*coverage"], absolute: 0.02}
- {columns: ["*.worst_law"], ignored: true}

# Rounding and polishing a polyhedral contrast end in a local optimum.
- {columns: [polyhedral.radius, polyhedral_ratios.polyhedral_gain], relative: 0.1}
- {columns: ["*.radius"], where: {estimator: "polyhedral*"}, relative: 0.1}
- {columns: ["*.radius"], where: {estimator: "median of contrasts*"}, relative: 0.1}
- {columns: [polyhedral.worst_quantile, polyhedral.worst_lower, polyhedral.worst_upper], relative: 0.35}
- {columns: ["*.worst_quantile", "*.worst_lower", "*.worst_upper"], where: {estimator: "polyhedral*"}, relative: 0.35}

# Huber's iteration stops early, and a trial at the threshold of recovery can fall either way.
- {columns: ["recovery.*_error"], where: {method: Huber}, relative: 0.05}
- {columns: [recovery.recovered], absolute: 0.03}

# In the real jobs each trial has its own solve, and a trial at a threshold can fall either way.
- columns: [unfolding.error, mixing.error, sensors.error, calibration.error, photograph.error, bad_rows.error, plant.error]
  relative: 0.01
- {columns: ["*.width"], relative: 0.01}
- {columns: ["*.coverage_together", "*.unbounded"], absolute: 0.02}
