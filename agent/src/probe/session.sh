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
  cd / && if command -v runuser >/dev/null; then
    runuser -u "$1" -- /bin/sh -s
  else
    su -s /bin/sh -c 'exec /bin/sh -s' -- "$1"
  fi 2>&1 | cat
}

show_units() {
  systemctl show --no-pager -p LoadState -p ActiveState -p UnitFileState -p NeedDaemonReload -- "$@" 2>&1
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
