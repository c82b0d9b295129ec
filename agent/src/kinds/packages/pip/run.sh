# shellcheck shell=sh
# shellcheck disable=SC2154
# Runs the pip of the venv $1 with the other arguments, unless another user could have changed its code.
# Prints nothing if its Python or pip does not run at all.

cd -P -- "$1" 2>/dev/null || exit 0
venv=$PWD
cd / || exit
shift

find_foreign() {
  writable='-perm -002'
  [ "$uid" != 0 ] || writable='( -perm -002 -o -perm -020 )'
  folder=$venv
  set -- /
  while [ "$folder" ] && [ "$folder" != / ]; do
    set -- "$@" "$folder"
    folder=${folder%/*}
  done
  # shellcheck disable=SC2086
  find "$@" -maxdepth 0 '(' ! -user 0 ! -user "$uid" -o $writable ! -perm -1000 ')' &&
    find "$venv" -mindepth 1 ! -type l '(' ! -user 0 ! -user "$uid" -o $writable ')' -print -prune
}

if ! foreign=$(find_foreign 2>&1) || [ "$foreign" ]; then
  printf '%s\n' "refusing to run it, since another user could change $foreign" | head -n 1
  exit 1
fi

answer=$(TMPDIR=$scratch quietly "$venv/bin/python" -I -B -m pip "$@" --disable-pip-version-check --no-input --no-cache-dir) || {
  status=$?
  "$venv/bin/python" -I -B -m pip --version >/dev/null 2>&1
  case $? in 1 | 126 | 127) exit 0 ;; esac
  printf '%s\n' "$answer"
  exit "$status"
}
printf '%s\n' "$answer"
