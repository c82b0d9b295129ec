# shellcheck shell=sh
# shellcheck disable=SC2016

# A row for each group: its gid and its members. A glob covers those of /etc/group.
list_groups() {
  row='
    { gsub(/\t/, " "); sub(/^ +/, ""); members = $4; gsub(/,/, " ", members) }
    !/^(#|$)/ { print mark $1 (seen[$1]++ ? " (" seen[$1] ")" : "") "\t" $3 "\t" (members == "" ? "" : " " members) }'
  for name; do
    if is_glob "$name"; then continue; fi
    entry=$(getent group "$name")
    case $? in 0 | 2) ;; *) echo "getent did not say whether $name exists" && return 1 ;; esac
    lines "$entry" | awk -F : -v mark=@ "$row" || return
  done
  case $* in *[*?]*) awk -F : -v mark== "$row" /etc/group ;; esac
}
