# shellcheck shell=sh
# shellcheck disable=SC2016,SC2034
tab='	' nl='
'

lines() {
  printf '%s\n' "$@"
}

# Prints the notes of `list`, the digest of its rows, and the parts of them that are not as expected.
# The arguments are those of `Expected::arguments`.
answer() {
  for tool in awk sha256sum sort tr xargs; do
    command -v "$tool" >/dev/null || { echo "$tool" && return 127; }
  done
  give_way
  listing=$(list | sort -u) || return
  digest=$(lines "$listing" | awk 'BEGIN { print "" } /^[0-9]/' | sha256sum) || return
  lines "$listing" | awk '/^[+]/' || return
  echo "=${digest%% *}"
  [ "${digest%% *}" != "$1" ] || return 0
  expected=$2
  shift 2
  parts='
    BEGIN { for (i = 1; i < ARGC; i++) start[i] = ARGV[i] ""; last = ARGC - 1; ARGC = 1; part = 0; begin() }
    function advance() { finish(); part++; begin() }
    /^[0-9]/ { while (part < last && $0 "" >= start[part + 1]) advance(); row() }
    END { while (part < last) advance(); finish() }'
  actual=$(lines "$listing" | awk "$parts"'
    function begin() { print "" | "sha256sum" }
    function row() { print | "sha256sum" }
    function finish() { close("sha256sum") }' "$@" | tr -d ' -' | tr '\n' ' ')
  lines "$listing" | awk -v expected="$expected" -v actual="$actual" "$parts"'
    function begin() {
      if (!part) { split(expected, before, " "); split(actual, now, " ") }
      differs = index(now[part + 1], before[part + 1]) != 1
      if (differs) print "@" part
    }
    function row() { if (differs) print }
    function finish() { }' "$@"
}

# Hands the rows of a table to its queries. Each has three arguments: its number, and the patterns of the names to
# take and to leave. A row starts with = or, if it was looked up by its name, with @. One that cannot be read starts
# with ?, and one that there is no tool for with !. A dot is the end.
pick() {
  awk -F "$tab" '
    BEGIN { for (i = 1; i < ARGC; i++) query[i] = ARGV[i]; count = ARGC; ARGC = 1 }
    /^[=@?!]/ {
      mark = substr($0, 1, 1)
      name = substr($1, 2)
      for (i = 1; i < count; i += 3) {
        if ((mark ~ /[?!]/ ? substr(query[i + 1], 2, 1) : mark) name !~ query[i + 1] || name ~ query[i + 2]) continue
        print (mark ~ /[?!]/ ? "+" query[i] "\t" mark : query[i]) "\t" substr($0, 2)
      }
      next
    }
    $0 == "." { ending = "."; next }
    NF && !complaint { complaint = $0 }
    END { for (i = 1; i < count; i += 3) print "+" query[i] "\t" (ending ? ending : "E\t" (complaint ? complaint : "the listing failed")) }
  ' "$@"
}

is_glob() {
  case $1 in *[*?]*) ;; *) return 1 ;; esac
}
