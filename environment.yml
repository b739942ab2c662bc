# An environment with a current PoCL, for macOS, Arm Linux, and Linux without root. In a clone:
#     micromamba create --yes --file environment.yml
#     micromamba run --name clnn clnn demo
# Only what OpenCL needs comes from conda-forge. pip installs the rest, as setup.cfg lists it.
name: clnn
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - pyopencl>=2024.3
  - pocl-cpu>=5
  - sel(osx): ocl_icd_wrapper_apple  # without it, conda-forge's loader would hide Apple's GPU
  - pip:
      - --editable .
