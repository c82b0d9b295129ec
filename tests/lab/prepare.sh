# shellcheck shell=bash
# Sourced from the top of the checkout. Installs what the lab needs, and defines `lab_cargo`.
# The lab needs root, on Debian. Only the test programs get it; cargo runs as you.

as_root=() runner=()
if [ "$(id -u)" != 0 ]; then
  as_root=(sudo "--preserve-env=MUSTER_LAB_CACHE,MUSTER_LAB_SYSTEM,MUSTER_FAULT_ROUNDS,MUSTER_SCREENSHOTS,MUSTER_BENCH_RUNS,MUSTER_BINARY,MUSTER_PEERS,MUSTER_KINDS,UPDATE_EXPECT")
  host=$(rustc -vV | sed -n 's/^host: //p' | tr 'a-z-' 'A-Z_')
  runner=("CARGO_TARGET_${host}_RUNNER=${as_root[*]}")
fi

mapfile -t needed < <(sort -u tests/needs/*.apt)
if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${needed[@]}" 2>/dev/null | grep -cx installed)" != "${#needed[@]}" ]; then
  # One unreachable source should not stop the install from the others.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${needed[@]}"
fi

"${as_root[@]}" tests/lab/build-image >/dev/null
tests/lab/install-tools

lab_cargo() {
  env "${runner[@]}" cargo "$@"
}
