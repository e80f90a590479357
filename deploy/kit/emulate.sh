#!/usr/bin/env bash
# Usage: deploy/kit/emulate.sh JETPACK...
#
# Builds each aarch64 kit, installs it under qemu-user, and runs `predict` and the daemon from it. Both must
# agree with this machine's own ruld in .venv. It needs qemu-aarch64 and micromamba, and proves nothing of the GPU.
set -euo pipefail
cd "$(dirname "$0")/../.."

for program in qemu-aarch64 micromamba; do
    command -v $program >/dev/null || { echo "Error: install $program, and run this again" >&2 && exit 1; }
done
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# conda-forge's aarch64 Python, behind a script in its own place: so virtual environments are emulated too,
# with no binfmt_misc and no root. The script skips compileall, which would take most of the time.
get_python() {
    local home=$PWD/.cache/aarch64/$1 core
    local python=$home/bin/python$1 sysroot=$home/aarch64-conda-linux-gnu/sysroot
    [[ ! -e $python.emulated ]] || return 0
    micromamba create --quiet --yes --platform linux-aarch64 --prefix "$home" --channel conda-forge \
        "python=$1" sysroot_linux-aarch64=2.34 libstdcxx
    # An older qemu shows the host's /proc/cpuinfo, on which ONNX Runtime crashes. This is a Cortex-A76's.
    mkdir -p "$sysroot/proc"
    for core in $(seq 0 $(($(nproc --all) - 1))); do
        printf 'processor : %d\nCPU implementer : 0x41\nCPU architecture : 8\n' "$core"
        printf 'CPU variant : 0x4\nCPU part : 0xd0b\nCPU revision : 1\n\n'
    done >"$sysroot/proc/cpuinfo"
    mv "$python" "$python.emulated"
    cat >"$python" <<END
#!/bin/sh
case "\$*" in *'-m compileall'*) exit 0 ;; esac
exec $(command -v qemu-aarch64) -cpu cortex-a76 -L "$sysroot" \\
    -E LD_LIBRARY_PATH="$home/lib" -0 "\$0" "$python.emulated" "\$@"
END
    chmod +x "$python"
}

for jetpack; do
    tar xf "$(.venv/bin/python deploy/kit/build.py --jetpack "$jetpack" --out "$scratch")" --directory "$scratch"
    kit=("$scratch"/ruld-*-jetpack"$jetpack")
    read -r _ version _ <"${kit[0]}/TARGET"
    get_python "$version"
    EMULATED_KIT=${kit[0]} EMULATED_PYTHON=$PWD/.cache/aarch64/$version/bin/python$version \
        .venv/bin/python -m pytest --basetemp "$scratch/tests" tests/aarch64
done
