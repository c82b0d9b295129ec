# shellcheck shell=sh
# shellcheck disable=SC2016,SC2154

each() {
  tr '\n' '\0' | xargs -0 -r "$@"
}

# Runs the commands $1 and $2 side by side, and prints their output in that order.
both() {
  lines "$($1)" | { second=$($2) && cat && lines "$second"; }
}

# Hashes one half, $1, of the files by their size. Each is read once, whatever its names. A large one is left to the
# agent, so that it can hold up no other.
hash_half() {
  digest=sha256sum
  # It uses the processor's SHA instructions, which sha256sum often does not.
  ! command -v openssl >/dev/null || digest='openssl dgst -sha256 -r'
  # shellcheck disable=SC2086
  lines "$walked" "$own" "$followed" | awk -F "$tab" -v mine="$1" '
    $1 == "F" && $3 == "h" { wanted[$4] }
    $1 ~ /^[SL]$/ && ($2 in wanted) && $3 ~ /^8...$/ && $7 <= 268435456 && !seen[$8]++ {
      half = bytes[1] + 0 < bytes[0] + 0
      bytes[half] += $7 + 20000
      if (half == mine) print $2
    }' | each $digest
  true
}

hash_all() {
  both 'hash_half 0' 'hash_half 1'
}

# All else that is asked of the paths. Owners are named by one path each, since a name costs more than a stat.
details() {
  lines "$own" | awk -F "$tab" 'NF && !seen[$4, $5]++ { print $2 }' | each stat -c "N$tab%u$tab%U$tab%g$tab%G" --
  lines "$own" | awk -F "$tab" 'NF && ($3 !~ /^a...$/ || $4 == 0) { print $2 } END { print "/dev/null" }' |
    tr '\n' '\0' | xattrs
  echo "== $?"
  [ -z "$links" ] || lines "$links" | each env QUOTING_STYLE=literal stat -c %N --
  true
}

# Turns what the walks printed into rows, with a few processes however many paths there are. A path that one of the
# tools had no answer for is left to the agent.
describe() {
  walked=$1 format="%n$tab%f$tab%u$tab%g$tab%t,%T$tab%s$tab%d:%i:%s:%Y:%Z"
  own=$(lines "$walked" | awk -F "$tab" '$1 == "F" && !seen[$4]++ { print $4 }' | each stat -c "S$tab$format" --)
  links=$(lines "$own" | awk -F "$tab" '$3 ~ /^a...$/ && $4 == 0 { print $2 }')
  followed=
  [ -z "$links" ] || followed=$(lines "$links" | each stat -L -c "L$tab$format$tab%U$tab%G" --)
  { lines "$walked" "$own" "$followed" && both hash_all details; } | awk -F "$tab" '
    # The target of a link may hold any text, so these come last and are taken for nothing else.
    status != "" {
      quote = substr($0, 1, 1) == "\047" ? "\047" : ""
      arrow = index($0, quote " -> " quote)
      path = substr($0, 1 + length(quote), arrow - 1 - length(quote))
      text = substr($0, arrow + 4 + 2 * length(quote))
      text = substr(text, 1, length(text) - length(quote))
      target[path] = said[path]++ || NF > 1 ? "" : text
      next
    }
    /^== / { status = substr($0, 4); next }
    $1 == "S" {
      inode[$2] = $3 "\t" $4 "\t" $5
      ids[$2] = $4 ":" $5
      device[$2] = $3 ~ /^[26]...$/ ? $6 : ""
      if ($3 ~ /^a...$/) link_size[$2] = $7
    }
    $1 == "L" { followed[$2] = $3 "\t" $4 "\t" $5 "\t" $9 "\t" $10 "\t" }
    $1 == "S" || $1 == "L" { if ($3 ~ /^8...$/) file[$2] = $8; next }
    $1 == "N" { owners[$2 ":" $4] = $3 "\t" $5; next }
    $1 == "F" { query[++count] = $2; want[count] = $3; name[count] = $4; next }
    /^[+]/ { if ($2 == ".") ended[$1]; else print; next }
    /^# file: / { path = substr($0, 9); gsub(/\\015/, "\r", path); next }
    /^s[a-z._]*=0x/ { extended[path] = extended[path] " " $0; next }
    substr($0, 67) in file { hash[file[substr($0, 67)]] = substr($0, 1, 64) }
    END {
      if (status != "0" && status != "127") exit
      for (i = 1; i <= count; i++) {
        path = name[i]
        is_link = path in link_size
        needs_hash = want[i] == "h" && (path in file)
        sum = needs_hash ? hash[file[path]] : ""
        lacks_target = is_link && (target[path] == "" || length(target[path]) != link_size[path])
        if (!(ids[path] in owners) || (needs_hash && sum == "") || lacks_target) {
          print "+" query[i] "\t?\t" path
          continue
        }
        row = query[i] "\t" path "\t" inode[path] "\t" owners[ids[path]] "\t" device[path] "\t" sum
        print row (is_link ? "\t" target[path] "\t" followed[path] : "")
        if (path in extended) print "+" query[i] "\tX\t" path "\t" extended[path]
      }
      for (start in ended) print (status == 127 ? start "\tN\n" : "") start "\t."
    }'
}
