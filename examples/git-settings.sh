#!/bin/sh
# Keeps a few of git's global settings the same on all your machines.
set -eu

DOC=settings/git
# Only these are shared. Others, such as aliases, would let one machine run commands on the rest.
KEYS="user.name user.email init.defaultBranch pull.rebase"

usage() {
    echo "usage: $0 set KEY VALUE | apply | follow"
    echo "KEY is one of: $KEYS"
    exit 2
} >&2

share() {
    for key in $KEYS; do
        if [ "$key" = "$1" ]; then
            crdtd set -- "$DOC" "/$key" "$2"
            return
        fi
    done
    usage
}

apply() {
    for key in $KEYS; do
        if value=$(crdtd get "$DOC" "/$key" --raw 2>&1); then
            git config --global -- "$key" "$value"
        elif [ $? -ne 3 ]; then # 3 means that nobody has set this key
            echo "$value" >&2
            exit 1
        fi
    done
}

follow() {
    # `watch` prints a line now and after each change, and waits out a restart of the daemon.
    crdtd watch "$DOC" | while read -r _; do apply; done
}

case "${1-}:$#" in
set:3)
    share "$2" "$3"
    apply
    ;;
apply:1 | follow:1) "$1" ;;
*) usage ;;
esac
