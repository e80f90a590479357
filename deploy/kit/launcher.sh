#!/bin/bash
# `ruld` on a gateway, with the service's config and password. The installer fills in the two paths.
export RULD_CONFIG=${RULD_CONFIG:-@ROOT@/etc/ruld/ruld.toml}
export CREDENTIALS_DIRECTORY=${CREDENTIALS_DIRECTORY:-@ROOT@/etc/ruld}

# As the unit does, hide cores that the power mode has turned off: ONNX Runtime can abort on them.
cores=/sys/devices/system/cpu
if ((EUID == 0)) && [[ $(uname -m) == aarch64 && $(<$cores/online) != "$(<$cores/present)" ]]; then
    exec unshare --mount sh -c "mount --bind $cores/online $cores/present && exec \"\$@\"" sh "$0" "$@"
fi

# Root would leave files that the service cannot write, and would see a GPU that it cannot use.
if ((EUID == 0)) && owner=$(stat -L -c %U @ROOT@/var/lib/ruld) && [[ $owner != root ]]; then
    exec runuser -u "$owner" -- @RELEASE@/venv/bin/ruld "$@"
fi
exec @RELEASE@/venv/bin/ruld "$@"
