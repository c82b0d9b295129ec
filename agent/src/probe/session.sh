# shellcheck shell=sh

# Runs the function `batch` for at most $1 seconds. The limit is kept here on the host, so that
# it holds even when the connection is lost.
round() {
  sleep "$1" >/dev/null &
  timer=$!
  (
    # A batch that cannot fork ends early. Its lanes must not run on into the next round.
    trap 'wait; kill -KILL "$timer"' EXIT
    batch
  ) &
  job=$!
  if wait "$timer"; then
    kill_tree "$job"
    remove_scratch
    false
  else
    wait "$job"
    true
  fi
  mark end
}

# Kills a process and its descendants, and nothing else: a process group might hold the SSH server.
kill_tree() {
  tree=" $1 " found=$1
  set +f
  while [ "$found" ]; do
    for pid in $found; do kill -STOP "$pid"; done
    found=
    for entry in /proc/[0-9]*/stat; do
      read -r fields <"$entry" || continue
      pid=${fields%% *} fields=${fields##*) ? }
      case $tree in
        *" $pid "*) ;;
        *" ${fields%% *} "*) tree="$tree$pid " found="$found $pid" ;;
      esac
    done
  done
  set -f
  for pid in $tree; do kill -KILL "$pid"; done
}

# Removes the folders of script steps that were killed before they could.
remove_scratch() (
  set +f
  for folder in "${TMPDIR:-/tmp}/muster.$$".* "/var/lib/muster.$$".* "$HOME/muster.$$".*; do
    # shellcheck disable=SC3067
    [ -L "$folder" ] || [ ! -O "$folder" ] || rm -rf -- "$folder"
  done
)

# Relays the output of one of several batches that run side by side, in lines short enough not to mix.
lane() {
  tag=${token-}-$1
  trap 'echo "$tag (ended)"' EXIT
  echo "$tag (started)"
  base64 | while read -r encoded; do echo "$tag $encoded"; done
}

# Runs the script on standard input as user $1. Through cat, that user never holds our output.
as_user() {
  cd / && if [ "${uid-}" != 0 ]; then
    # su would take the script for a password.
    if [ "$(id -un)" = "$1" ]; then /bin/sh -s; else echo 'you need to be root'; fi
  elif command -v runuser >/dev/null; then
    runuser -u "$1" -- /bin/sh -s
  else
    su -s /bin/sh -c 'exec /bin/sh -s' -- "$1"
  fi 2>&1 | cat
}

unit_properties=Id,LoadState,ActiveState,SubState,Result,UnitFileState,NeedDaemonReload,NRestarts,ExecMainStartTimestampMonotonic

# systemd answers `show` from what it has loaded, and `is-enabled` from the disk.
show_units() {
  properties=$(systemctl show --no-pager -p "$unit_properties" -- "$@" 2>&1)
  show_status=$?
  printf '%s\n' "$properties"
  [ "$show_status" = 0 ] || return "$show_status"
  set --
  for property in $properties; do
    case $property in
      Id=*) unit=${property#Id=} ;;
      LoadState=*)
        if [ -e "/etc/init.d/${unit%.service}" ]; then
          # Old versions answer for an init script out of turn.
          show_on_disk "$unit"
        elif [ "$property" = LoadState=not-found ] && ! has_unit_file "$unit"; then
          # In old versions each of these would cost two processes.
          printf 'OnDisk %s not-found\n' "$unit"
        else
          set -- "$@" "$unit"
        fi
        ;;
    esac
  done
  show_on_disk "$@"
}

# Whether the unit, or its template, has a file where people and packages put them.
has_unit_file() {
  for unit_folder in /etc /run /usr/local/lib /usr/lib /lib; do
    for unit_file in "$1" "${1%%@*}@.${1##*.}"; do
      unit_file=$unit_folder/systemd/system/$unit_file
      if [ -e "$unit_file" ] || [ -L "$unit_file" ]; then return; fi
    done
  done
  return 1
}

# Prints "OnDisk UNIT STATE" for each unit, with systemctl's complaint where it has no state.
show_on_disk() {
  while [ $# != 0 ]; do
    for state in $(SYSTEMCTL_SKIP_SYSV=1 systemctl is-enabled -- "$@"); do
      printf 'OnDisk %s %s\n' "$1" "$state"
      shift
      [ $# != 0 ] || break
    done
    # Before version 253, systemctl stops at a unit without a file.
    [ $# != 0 ] || break
    printf 'OnDisk %s %s\n' "$1" "$(SYSTEMCTL_SKIP_SYSV=1 systemctl is-enabled -- "$1" 2>&1)"
    shift
  done
}

# After a failure, shows units with a few more tries while systemd restarts.
show_units_patiently() {
  for _ in 1 2 3 4 5; do
    shown=$(show_units "$@")
    shown_status=$?
    if [ "$shown_status" = 0 ] || [ ! -d /run/systemd/system ]; then break; fi
    case $shown in
      *'Failed to connect'* | *'not connected'* | *'Connection reset'*) sleep 1 ;;
      *) break ;;
    esac
  done
  printf '%s\n' "$shown"
  return "$shown_status"
}

# Whether each enabled repository has an index. zypper fetches a missing one even when told not to.
zypper_has_index() (
  set +f
  lacking=
  for file in /etc/zypp/repos.d/*.repo; do
    while read -r line || [ "$line" ]; do
      case $line in
        \[*\])
          [ -z "$lacking" ] || break 2
          name=${line#?}
          [ -f "/var/cache/zypp/solv/${name%?}/solv" ] || lacking=$line
          ;;
        enabled*=*0) lacking= ;;
      esac
    done <"$file"
  done
  [ -z "$lacking" ] || ! echo "repository $lacking has no index; run zypper refresh"
)

# As root zypper would take its lock, write its log and renew its caches, so it gets links to those.
zypper_search() (
  caches=$(mktemp -d) || exit
  trap 'rm -rf "$caches"' EXIT
  [ ! -d /var/cache/zypp/solv ] || cp -Rs /var/cache/zypp/solv/. "$caches" || exit
  rm -rf "$caches/@System"
  ZYPP_READONLY_HACK=1 ZYPP_LOGFILE=/dev/null zypper -n -q -x --no-refresh --solv-cache-dir "$caches" \
    search -s --match-exact -t package "$@"
)

# Whether each of apt's sources has an index. apt leaves out one that has none, without a word.
apt_has_index() (
  set +f
  lists=$(apt-config shell folder Dir::State::lists/d) && lists=${lists#*\'}
  apt-get --print-uris update | while read -r _ name _; do
    case $name in
      *InRelease)
        set -- "${lists%\'}${name%InRelease}"*
        [ -e "$1" ] || ! echo "${name%_InRelease} has no index; run apt-get update" || exit
        ;;
    esac
  done
)

# Whether dnf has a cache at all. It would begin one.
dnf_has_cache() (
  set +f
  for folder in /var/cache/dnf/*/repodata /var/cache/libdnf5/*/repodata; do
    [ ! -d "$folder" ] || exit 0
  done
  grep -q cachedir /etc/dnf/dnf.conf || ! echo 'no repository has an index; run dnf makecache'
) 2>/dev/null
