# shellcheck shell=sh
# uutils goes by LANG alone.
LC_ALL=C LANG=C
export LC_ALL LANG
umask 022
exec 2>/dev/null
set -f

# The effective user id, without starting a process where there is a /proc.
uid=
while read -r field _ effective _; do
  [ "$field" != Uid: ] || { uid=$effective && break; }
done </proc/self/status
[ "$uid" ] || uid=$(id -u)

# Ends a part of the output with its name and the last command's exit status.
mark() {
  printf '\n%s %s %s\n' "${token-}" "$1" "$?"
}

# Runs a command, and prints its standard error only if it fails.
quietly() {
  { complaint=$("$@" 2>&1 >&3 3>&-); } 3>&1 || {
    set -- "$?"
    printf '%s\n' "$complaint"
    return "$1"
  }
}

# Makes the subshell that calls it, and all that this starts, give way to the host's own work.
give_way() {
  if read -r own _ </proc/self/stat; then
    renice -n 10 -p "$own"
    ionice -c 2 -n 7 -p "$own"
  fi >/dev/null 2>&1
}

# Whether only root and the user of sudo can change a directory, given its uid:permissions.
locked() {
  case $1 in
    0:d????-??-? | "${SUDO_UID:-0}":d????-??-?) ;;
    *) return 1 ;;
  esac
}

# Whether reading a path will end. A FIFO or a device may not.
regular() {
  [ -f "$1" ]
}

# Whether a path can be read with no closer look; $2 is set if all directories above it are locked.
vetted() {
  { [ "${uid:-0}" != 0 ] || { [ "$2" ] && [ ! -L "$1" ]; }; } && regular "$1"
}

# Sets and prints the host's package family. The file is read, not run.
find_family() {
  os_id='' os_like='' family=unknown
  while IFS='=' read -r os_key os_value || [ "$os_key" ]; do
    case $os_key in
      ID) os_id=$os_value ;;
      ID_LIKE) os_like=$os_value ;;
    esac
  done </etc/os-release
  IFS=" \"'"
  for os_name in $os_id $os_like; do
    case $os_name in
      debian | ubuntu) family=apt ;;
      rhel | fedora | centos | rocky | almalinux) family=dnf ;;
      suse | opensuse | sles | sled | opensuse-leap | opensuse-tumbleweed) family=zypper ;;
      alpine) family=apk ;;
      *) continue ;;
    esac
    break
  done
  unset IFS
  echo "$family"
}
