#!/bin/bash
# Installs or upgrades ruld from the kit around this file, with no network and no questions.
#
# Each run makes a new folder under /opt/ruld/releases and proves it while the old one serves. Only
# then does the `current` link move, and if anything fails from there on it moves back. The new daemons take
# no input until all have started, so a journal that one has converted can go back too, with nothing lost.
# An existing config or password keeps its contents.
set -euo pipefail
umask 022

usage() {
    cat <<'END'
Usage: sudo ./install.sh [OPTION]...

For a first install; an upgrade keeps the settings that it finds:
  --broker URL          the MQTT broker  [default: mqtt://localhost:1883]
  --config FILE         settings to start from; this gateway's names and paths are added
  --password-file FILE  holds the password for the config's username
For any install:
  --python PATH         the interpreter that has TensorRT  [default: /usr/bin/python3]
  --root DIR            a trial install under DIR, as the present user

Exit status: 0 installed and healthy; 1 not installed, and any earlier install is as it was;
2 installed, but `ruld doctor` found something to mend.
END
}

say() { echo "==> $*" >&2; }
die() {
    echo "Error: $*" >&2
    exit 1
}

read_options() {
    root='' broker='' password_file=/dev/null python=/usr/bin/python3 site_config=$kit/ruld.toml
    first_install_options=()
    while (($#)); do
        case $1 in
        -h | --help) usage && exit 0 ;;
        --broker | --config | --password-file) first_install_options+=("$1") ;;
        --python | --root) ;;
        *) die "unknown option $1: see --help" ;;
        esac
        [[ -n ${2:-} ]] || die "$1 needs a value"
        case $1 in
        --broker) broker=$2 ;;
        --config) site_config=$2 ;;
        --password-file) password_file=$2 ;;
        --python) python=$2 ;;
        --root) root=$(realpath -m "$2") && root=${root%/} ;;
        esac
        shift 2
    done
    # Both are written into other files.
    [[ $root =~ ^[[:alnum:]/._+-]*$ ]] || die "--root may hold only letters, digits and /._+-"
    [[ $broker =~ ^[][[:alnum:]/.:_-]*$ ]] || die "--broker must look like mqtt://HOST:PORT"
    [[ -r $site_config ]] || die "cannot read $site_config"
    [[ -r $password_file ]] || die "cannot read $password_file"
    [[ -n $root ]] || ((EUID == 0)) || die "run this with sudo"
}

check_kit() {
    (cd "$kit" && sha256sum --check --quiet --strict SHA256SUMS >&2) || die "the kit is damaged: copy it again"
    local here
    here=$("$python" -I -c 'import platform as p; print("Python %s.%s on" % p.python_version_tuple()[:2], p.machine())') ||
        die "cannot run $python: name an interpreter with --python"
    [[ $here == "$(<"$kit/TARGET")" ]] ||
        die "this kit is for $(<"$kit/TARGET"), but $python is $here: build the kit for this JetPack"
}

make_user_and_folders() {
    mkdir -p "$root"/{etc/ruld,etc/systemd/system,usr/local/bin,var/lib}
    if [[ -z $root ]]; then
        systemd-sysusers - <"$kit/systemd/ruld.sysusers"
        owner=ruld
    else
        owner=$(id -u)
    fi
    group=$(id -g "$owner")
    [[ -d $root/var/lib/ruld ]] || install -d -m 750 -o "$owner" -g "$group" "$root/var/lib/ruld"
}

# A fresh Ubuntu has venv but not ensurepip, so pip runs from its wheel. The system's packages are
# visible for TensorRT's sake; ours are all installed, however old or new the system's copies are.
stage_release() {
    release=$(mktemp -d "$prefix/releases/$(<"$kit/VERSION")-XXXXXX")
    chmod 755 "$release"
    "$python" -I -m venv --without-pip --system-site-packages "$release/venv"
    PIP_CONFIG_FILE=/dev/null "$release/venv/bin/python" -I "$kit/pip.whl/pip" --isolated install \
        --quiet --no-index --no-cache-dir --disable-pip-version-check --root-user-action ignore \
        --no-compile --ignore-installed --no-deps --no-warn-script-location --require-hashes \
        --find-links "$kit/wheels" --requirement "$kit/requirements.txt"
    # As a namespace package it would lose to a system-wide cuda-python, and the GPU would go unused.
    local cuda=("$release"/venv/lib/python*/site-packages/cuda)
    [[ ! -d ${cuda[0]} ]] || touch "${cuda[0]}/__init__.py"
    # The service cannot write bytecode here. These parts are most of the source, and it imports none.
    "$release/venv/bin/python" -I -m compileall -qq -j 0 \
        -x '/site-packages/(sympy|mpmath|pygments/lexers|onnxruntime/(tools|transformers)|.*/tests)/' "$release/venv/lib"
    cp -R --no-preserve=mode "$kit/bundle" "$kit/systemd" "$release"
    sed -i -E "s#([=: ])(/opt/ruld|/etc/ruld)#\1$root\2#g" "$release"/systemd/*.service
    sed "s#@ROOT@#$root#g; s#@RELEASE@#$release#g" "$kit/launcher.sh" >"$release/ruld"
    chmod 755 "$release/ruld"
}

site_sets() { grep -Eq "^[[:space:]]*$1[[:space:]]*=" "$site_config"; }
setting() { site_sets "$1" || printf '%s = "%s"\n' "$1" "$2"; }

write_first_settings() {
    if [[ ! -e $password ]]; then
        made+=("$password")
        install -m 600 "$password_file" "$password"
    fi
    chgrp "$group" "$password" # the service gets it as a credential, but `ruld doctor` reads it here
    chmod 640 "$password"
    if [[ -e $config ]]; then
        ((${#first_install_options[@]} == 0)) || say "Keeping $config and ignoring ${first_install_options[*]}"
        return
    fi
    ! site_sets client_id || die "remove client_id from $site_config: each gateway gets its own"
    [[ -z $broker ]] || ! site_sets broker || die "give the broker in --broker or in $site_config, not both"
    # Random, because gateways flashed from one image share their host name and machine id.
    local unique host
    unique=$(od -An -N9 -tx1 /dev/urandom | tr -d ' \n')
    host=$(uname -n | tr -c 'A-Za-z0-9_.\n-' - | cut -c 1-50)
    made+=("$config")
    {
        echo "# Never copy these two to another daemon: the broker would mistake one for the other."
        setting client_id "ruld-$unique"
        setting instance "$host-${unique:0:6}"
        echo
        setting broker "${broker:-mqtt://localhost:1883}"
        setting model "$prefix/current/bundle"
        setting state_dir "$root/var/lib/ruld"
        echo
        cat "$site_config"
    } >"$config.new"
    sync "$config.new"
    mv "$config.new" "$config"
}

prove_release() {
    local model=()
    if grep -Eq "^[[:space:]]*model[[:space:]]*=[[:space:]]*.$prefix/current/bundle" "$config"; then
        model=(--model "$release/bundle")
    fi
    # Damage to part of the journal is no reason to stay on the old release. The last check reports it.
    "$release/ruld" doctor --skip broker --skip metrics --skip damage "${model[@]}" >"$release/doctor.log" || {
        cat "$release/doctor.log" >&2
        die "the new release failed its checks"
    }
    # Built now, so that the restart is quick.
    "$release/ruld" compile --if-possible "${model[@]}" >&2 ||
        die "TensorRT crashed while it built the engine: to do without it, set backend = \"cpu\" in the config"
}

link() { ln -sfn "$1" "$2.new" && mv -T "$2.new" "$2" && sync "${2%/*}"; }

install_units() {
    local unit target
    for unit in "$1"/systemd/*.service; do
        target=$root/etc/systemd/system/${unit##*/}
        cp "$unit" "$target.new" && sync "$target.new" && mv "$target.new" "$target" || return
    done
}

systemd_runs() { [[ -d $root/run/systemd/system ]]; }

# An upgrade leaves alone a service that its owner has turned off.
find_services() {
    systemd_runs || return 0
    mapfile -t services < <(
        systemctl list-units --state=active,activating,reloading --plain --no-legend ruld.service 'ruld@*.service' |
            cut -d ' ' -f 1
    )
    [[ -n $old_release ]] || services+=(ruld.service)
}

find_state_folders() {
    local service name folder
    local ask='import sys, pathlib, ruld.config as c; print(c.load_settings(pathlib.Path(sys.argv[1])).state_dir)'
    for service in "${services[@]}"; do
        name=${service%.service}
        folder=$(STATE_DIRECTORY=$root/var/lib/${name/@/-} \
            "$release/venv/bin/python" -I -c "$ask" "$root/etc/ruld/${name#*@}.toml") ||
            die "the new release cannot read the settings of $service"
        state_folders+=("$folder")
    done
    earlier_journals=$(replaced_journals -links 1) # a second link is from a conversion that was cut short
}

# A daemon that converts its journal leaves the old one beside it, under the number of its format.
replaced_journals() {
    ((${#state_folders[@]} == 0)) ||
        find -H "${state_folders[@]}" -maxdepth 1 -name 'journal-[0-9]*.sqlite3' "$@" -printf '%i %p\n' 2>/dev/null || true
}

restore_journals() {
    local old journal folder
    for folder in "${state_folders[@]}"; do rm -f "$folder"/journal.sqlite3.partial*; done
    while read -r _ old; do
        journal=${old%/*}/journal.sqlite3
        if [[ $old -ef $journal ]]; then rm "$old"; else rm -f "$journal"-{wal,shm} && mv -f "$old" "$journal"; fi
        sync "${old%/*}"
    done < <(replaced_journals | grep -vxF "$earlier_journals")
}

# `restart` returns once each daemon has verified its model and opened its journal.
restart_services() {
    systemd_runs || return 0
    systemctl daemon-reload || return
    ((${#services[@]} == 0)) || systemctl restart "${services[@]}"
}

# Only a first install adds the file, and not where the broker's owner has chosen a queue length.
# Mosquitto applies that length when it starts, never at a reload.
configure_local_broker() {
    local file=$root/etc/mosquitto/conf.d/ruld.conf added='' started
    if [[ -z $old_release && ! -e $file ]] && ! grep -rqs '^max_queued_messages' "$root/etc/mosquitto"; then
        install -D -m 644 "$kit/mosquitto/ruld.conf" "$file" || return
        added=yes
    fi
    [[ -e $file ]] && systemd_runs && systemctl --quiet is-active mosquitto || return 0
    if [[ -z $added ]]; then
        started=$(TZ=UTC systemctl show --value --property ExecMainStartTimestamp mosquitto)
        [[ $started && $(find "$file" -newermt "$started") ]] || return 0
    fi
    say "Restarting Mosquitto, so that it keeps a backlog"
    systemctl restart mosquitto && return
    [[ -z $added ]] || { rm "$file" && systemctl restart mosquitto; }
    return 1
}

undo() {
    set +e
    trap '' HUP INT TERM PIPE
    if [[ $switched && $old_release ]]; then
        ((${#services[@]} == 0)) || systemctl stop "${services[@]}"
        restore_journals
        install_units "$old_release"
        link "$old_release" "$prefix/current" && restart_services
    elif [[ $switched ]]; then
        systemd_runs && systemctl stop ruld.service
        rm -f "$prefix/current" "$root/usr/local/bin/ruld" \
            "$root"/etc/systemd/system/{ruld.service,ruld@.service,multi-user.target.wants/ruld.service}
    fi
    [[ $release -ef $prefix/current ]] || rm -rf "$release"
    rm -f "${made[@]}"
    say "Not installed.${old_release:+ The release in use is still ${old_release##*/}.}"
    exit 1
}

remove_older_releases() {
    local folder
    for folder in "$prefix"/releases/*; do
        [[ $folder -ef $release || $folder -ef $old_release ]] || rm -rf "$folder"
    done
}

kit=$(dirname "$(realpath "$0")")
read_options "$@"
check_kit
# The service will not have the caller's environment, so the checks must not either.
unset "${!RULD_@}" "${!PYTHON@}" CREDENTIALS_DIRECTORY

prefix=$root/opt/ruld config=$root/etc/ruld/ruld.toml password=$root/etc/ruld/password
mkdir -p "$prefix/releases"
exec 9>"$prefix/install.lock"
flock --nonblock 9 || die "another install is running"

old_release=$(realpath -e "$prefix/current" 2>/dev/null || true)
release='' switched='' made=() services=() state_folders=() earlier_journals=''
trap undo EXIT
trap 'exit 1' HUP INT TERM PIPE

say "Installing ruld $(<"$kit/VERSION")"
make_user_and_folders
write_first_settings
stage_release
say "Checking the new release"
prove_release
sync --file-system "$release"

say "Switching to it"
find_services
find_state_folders
exec 8>"$release/venv/on-probation" # while this is locked, the release's daemons take no input
flock 8
switched=yes
install_units "$release"
[[ -n $old_release ]] || systemctl --quiet --root "$root/" enable ruld.service
link "$prefix/current/ruld" "$root/usr/local/bin/ruld"
link "$release" "$prefix/current"
restart_services || die "the service did not start: see journalctl -u 'ruld*'"
trap - EXIT HUP INT TERM PIPE
rm "$release/venv/on-probation"

configure_local_broker || say "Could not configure the local Mosquitto"
remove_older_releases || say "Could not remove an old release"
systemd_runs || say "systemd is not running here. To start the daemon: $root/usr/local/bin/ruld run"
say "Installed. The settings are in $config"
"$root/usr/local/bin/ruld" doctor || exit 2
