# shellcheck shell=sh
# shellcheck disable=SC2016,SC2154

each() {
  tr '\n' '\0' | xargs -0 -r "$@"
}

# Turns what the walks printed into rows, with a few processes however many paths there are. A path that one of the
# tools had no answer for is left to the agent.
describe() {
  format="%n$tab%f$tab%u$tab%g$tab%U$tab%G$tab%t,%T$tab%s$tab%d:%i:%s:%Y:%Z"
  own=$(lines "$1" | awk -F "$tab" '$1 == "F" && !seen[$4]++ { print $4 }' | each stat -c "S$tab$format" --)
  links=$(lines "$own" | awk -F "$tab" '$3 ~ /^a...$/ && $4 == 0 { print $2 }')
  followed='' targets=''
  if [ "$links" ]; then
    followed=$(lines "$links" | each stat -L -c "L$tab$format" --)
    targets=$(lines "$links" | each env QUOTING_STYLE=literal stat -c %N --)
  fi
  digest=sha256sum
  # It uses the processor's SHA instructions, which sha256sum often does not.
  ! command -v openssl >/dev/null || digest='openssl dgst -sha256 -r'
  # Each file is read once, whatever its names. A large one is read apart, so that it can hold up no other.
  # shellcheck disable=SC2086
  hashes=$(lines "$1" "$own" "$followed" | awk -F "$tab" '
    $1 == "F" && $3 == "h" { wanted[$4] }
    $1 ~ /^[SL]$/ && ($2 in wanted) && $3 ~ /^8...$/ && $9 <= 268435456 && !seen[$10]++ { print $2 }' | each $digest)
  extended=$(lines "$own" | awk -F "$tab" 'NF && ($3 !~ /^a...$/ || $4 == 0) { print $2 } END { print "/dev/null" }' |
    tr '\n' '\0' | xattrs)
  xattrs_status=$?
  lines "$own" "$followed" "$hashes" "$extended" "$1" "== $xattrs_status" "$targets" | awk -F "$tab" '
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
    $1 == "S" || $1 == "L" {
      fields[$1, $2] = $3 "\t" $4 "\t" $5 "\t" $6 "\t" $7 "\t" ($3 ~ /^[26]...$/ && $1 == "S" ? $8 : "")
      if ($1 == "S") size[$2] = $9
      if ($3 ~ /^8...$/) file[$2] = $10
      next
    }
    $1 == "F" { query[++count] = $2; want[count] = $3; name[count] = $4; next }
    /^[+]/ { if ($2 == ".") ended[$1]; else print; next }
    /^# file: / { path = substr($0, 9); gsub(/\\015/, "\r", path); next }
    /^s[a-z._]*=0x/ { extended[path] = extended[path] " " $0; next }
    substr($0, 67) in file { hash[file[substr($0, 67)]] = substr($0, 1, 64) }
    END {
      if (status != 0 && status != 127) exit
      for (i = 1; i <= count; i++) {
        path = name[i]
        is_link = fields["S", path] ~ /^a...\t/
        needs_hash = want[i] == "h" && (path in file)
        sum = needs_hash ? hash[file[path]] : ""
        if (!(path in size) || (needs_hash && sum == "") || (is_link && (target[path] == "" || length(target[path]) != size[path]))) {
          print "+" query[i] "\t?\t" path
          continue
        }
        print query[i] "\t" path "\t" fields["S", path] "\t" sum (is_link ? "\t" target[path] "\t" fields["L", path] : "")
        if (path in extended) print "+" query[i] "\tX\t" path "\t" extended[path]
      }
      for (start in ended) print (status == 127 ? start "\tN\n" : "") start "\t."
    }'
}
