# shellcheck shell=sh
# For the scripts that run containers: a podman whose images and containers are in $scratch, which
# goes when the script ends.

step() {
    printf '\n== %s (%s)\n' "$*" "$(date +%T)" >&2
}

need() {
    for program; do
        command -v "$program" >/dev/null || { echo "$0 needs $program." >&2 && exit 2; }
    done
}

need podman runc
scratch=$(mktemp -d)
# crun refuses cgroups in hybrid mode, and podman's own limits can be above the machine's.
cat >"$scratch/containers.conf" <<'END'
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
END

# A program and not a function, so that toolbay finds it too.
mkdir "$scratch/bin"
cat >"$scratch/bin/podman" <<END
#!/bin/sh
CONTAINERS_CONF='$scratch/containers.conf' exec '$(command -v podman)' \\
    --root '$scratch/root' --runroot '$scratch/run' --tmpdir '$scratch/tmp' "\$@"
END
chmod +x "$scratch/bin/podman"
PATH=$scratch/bin:$PATH

clean_up() {
    podman rm --all --force --time 0 >/dev/null || :
    podman volume rm --all --force >/dev/null || :
    podman rmi --all --force >/dev/null || :
    rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM
