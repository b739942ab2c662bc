#!/bin/sh
# Fetches the CPU drivers that `make bench ARGS=drivers` compares, on x86-64 Linux. None is
# registered with the system, so no other program's choice of device changes.
# Usage: fetch-drivers.sh ENVIRONMENT, which gets a folder named drivers.
set -eu
environment=$(cd "$1" && pwd)
folder=$environment/drivers
mkdir -p "$folder/debian"

[ -e "$folder/intel/lib/libintelocl.so" ] ||
    "$environment/bin/pip" install --quiet --ignore-installed --prefix "$folder/intel" \
        intel-opencl-rt intel-cmplr-lib-rt

if [ ! -e "$folder/conda-forge/lib/libpocl.so.2" ]; then
    if conda=$(command -v micromamba || command -v mamba || command -v conda); then
        "$conda" create --quiet --yes --prefix "$folder/conda-forge" --channel conda-forge pocl-cpu
    else
        echo "conda-forge's PoCL is left out, since it needs micromamba, mamba or conda." >&2
    fi
fi

# The package pocl-opencl-icd would register the library, and libpocl2 does not.
set -- /usr/lib/*/libpocl.so.2
if [ -e "$1" ]; then
    ln -sf "$1" "$folder/debian/"
else
    echo "Debian's PoCL is left out. To include it: sudo apt-get install libpocl2" >&2
fi
