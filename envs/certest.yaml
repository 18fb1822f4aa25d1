# The jobs' environment under `--sdm conda`. They import certest itself from the checkout.
channels:
  - conda-forge
dependencies:
  - python =3.12
  - array-api-compat >=1.11
  - cvxpy >=1.6
  - formulaic >=1.1
  - lazy-loader >=0.4
  - matplotlib-base >=3.10
  - numpy >=2.2
  - openpyxl >=3.1
  - pydantic >=2.9
  - pyyaml >=6.0
  - scikit-learn >=1.6
  - scipy >=1.14
  - seaborn-base >=0.13
  - statsmodels >=0.14
  - threadpoolctl >=3.5
  - pip
  - pip:
      - pandas >=3.1  # the first whose reader converts every number exactly
      - typst >=0.13
