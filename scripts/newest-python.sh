#!/bin/sh
# Makes an environment with the newest of conda-forge's Pythons on which pip installs clnn.
# Usage: newest-python.sh FOLDER
set -eu
below=4
for _ in 1 2 3; do
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "python<$below" pip
    "$1/bin/python" --version
    "$1/bin/python" -m pip install --quiet --editable '.[dev]' && exit 0
    below=$("$1/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
done
exit 1
