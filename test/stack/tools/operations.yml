# What tests check deploy/ with. `install.sh --operations` installs it, apart from the local stack's programs.
name: braid-operations
channels:
  - conda-forge
  - nodefaults
dependencies:
  - prometheus=2.34.0
  - kustomize=5.8.1
  - python=3.12
  - pip
  - pip:
      - kubernetes-validate==1.37.0
