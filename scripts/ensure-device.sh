#!/bin/sh
# Makes sure that an OpenCL device works. If none does, installs the system's PoCL where that takes
# no password, and otherwise passes on clnn's advice.
# Usage: ensure-device.sh FOLDER, where FOLDER holds the environment's python and clnn.
set -eu
bin=$1

# Any device will do here: a wrong choice of device is no reason to install a driver.
check() {
    report=$(env -u CLNN_DEVICE -u PYOPENCL_CTX -u CLNN_THREADS -u CLNN_KERNELS \
        "$bin/clnn" devices --check 2>&1) || case $report in
        *"check: ok"*) ;;
        *) echo "$report" >&2; return 1 ;;
    esac
}

check && exit 0

advice=$("$bin/python" -c 'from clnn.runtime.advice import system_command; print(system_command())')
command=${advice#sudo }
case $command in
    apt-get*) unattended="apt-get update && DEBIAN_FRONTEND=noninteractive $command -y" ;;
    dnf*) unattended="$command -y" ;;
    zypper*) unattended="zypper --non-interactive ${command#zypper }" ;;
    pacman*) unattended="$command --noconfirm" ;;
    apk*) unattended=$command ;;
    *) unattended= ;;
esac

if [ -n "$unattended" ] && [ "$(id -u)" = 0 ]; then
    elevate=
elif [ -n "$unattended" ] && sudo -n true 2>/dev/null; then
    elevate="sudo -n"
else
    printf '\nNo OpenCL device works. Do as the message above says, then make again.\n' >&2
    exit 1
fi

echo "Installing PoCL: $command" >&2
$elevate sh -c "$unattended" >&2
check
