# The jobs' environment under `--sdm conda`. They import certest itself from the checkout.
channels:
  - conda-forge
dependencies:
  - python =3.12
  - array-api-compat >=1.11
  - clarabel >=0.10
  - cvxpy >=1.6
  - formulaic >=1.1
  - highspy >=1.10
  - imageio >=2.36
  - lazy-loader >=0.4
  - matplotlib-base >=3.10
  - narwhals >=2.0
  - numpy >=2.2
  - openpyxl >=3.1
  - orjson >=3.10.12
  - pandas >=3.0
  - pydantic >=2.9
  - pyyaml >=6.0
  - scikit-image >=0.25
  - scikit-learn >=1.7
  - scipy >=1.14
  - seaborn-base >=0.13
  - statsmodels >=0.14
  - threadpoolctl >=3.5
  - tifffile >=2024.8.30
  - pip
  - pip:
      - typst >=0.13
