# shellcheck shell=sh

# Runs the program $1 with $2 on its input, through the interpreter that follows, if any. Prints its
# output, a NUL, and the end of its errors. /tmp may forbid programs, so other places are tried.
run_program() (
  program=$1 input=$2 folder=
  shift 2
  trap 'rm -rf -- "$folder"' EXIT
  for parent in "${TMPDIR:-/tmp}" /var/lib "$HOME"; do
    folder=$(mktemp -d "$parent/muster.$$.XXXXXX" 2>/dev/null) || continue
    # An empty program is tried, since BusyBox's `test -x` knows nothing of mounts.
    true >"$folder/program" && chmod 700 "$folder/program" && "$folder/program" 2>/dev/null &&
      printf %s "$program" >"$folder/program" && break
    rm -rf -- "$folder"
    folder=
  done
  [ "$folder" ] || { printf '\000no folder could be made to run it from' && exit 126; }
  printf %s "$input" | "$@" "$folder/program" >"$folder/output" 2>"$folder/errors"
  status=$?
  head -c 524289 "$folder/output"
  printf '\000'
  tail -c 1000 "$folder/errors"
  exit "$status"
)
