#!/bin/sh
# Usage: user_manager.sh CGROUP COMMAND...
# Runs COMMAND beside a `systemd --user` of its own, in new namespaces that end with it.
set -eu
case "$1" in
namespaces)
    shift
    mount -t tmpfs tmpfs /run
    mount -t cgroup2 none /sys/fs/cgroup
    ip link set lo up
    mkdir -p /run/systemd/system /run/user/65534
    chmod 700 /run/user/65534
    # Become a user without privileges, who can still read our files.
    exec unshare --map-user=65534 --map-group=65534 sh "$0" session "$@"
    ;;
session)
    shift
    XDG_RUNTIME_DIR=/run/user/65534 /lib/systemd/systemd --user >&2 &
    until XDG_RUNTIME_DIR=/run/user/65534 systemctl --user show-environment >/dev/null 2>&1; do
        kill -0 $!
        sleep 0.1
    done
    "$@"
    ;;
*)
    echo $$ >"$1/cgroup.procs"
    shift
    exec unshare --cgroup --mount --net --pid --fork --kill-child --mount-proc \
        sh "$0" namespaces "$@"
    ;;
esac
