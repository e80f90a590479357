#!/bin/bash
# `ruld` on a gateway, with the service's config and password. The installer fills in the two paths.
export RULD_CONFIG=${RULD_CONFIG:-@ROOT@/etc/ruld/ruld.toml}
export CREDENTIALS_DIRECTORY=${CREDENTIALS_DIRECTORY:-@ROOT@/etc/ruld}

# Root would leave files that the service cannot write, and would see a GPU that it cannot use.
if ((EUID == 0)) && owner=$(stat -L -c %U @ROOT@/var/lib/ruld) && [[ $owner != root ]]; then
    exec runuser -u "$owner" -- @RELEASE@/venv/bin/ruld "$@"
fi
exec @RELEASE@/venv/bin/ruld "$@"
