# shellcheck shell=sh
# shellcheck disable=SC2016

# A row for each account: its uid, group, other groups, home, shell and comment. A glob covers those of /etc/passwd,
# since a directory server's would come and go. A name is looked up wherever the host does.
list_users() {
  for name; do
    if is_glob "$name"; then continue; fi
    entry=$(getent passwd "$name")
    case $? in 0) ;; 2) continue ;; *) echo "getent did not say whether $name exists" && return 1 ;; esac
    group=$(id -gn -- "$name" 2>/dev/null) groups=$(id -Gn -- "$name" 2>/dev/null)
    [ "$groups" ] || { echo "id did not list the groups of $name" && return 1; }
    lines "$entry:$group:$groups" | awk -F : -v OFS='\t' 'BEGIN { name = ARGV[1]; ARGC = 1 } {
      gsub(/\t/, " ")
      count = split($9, all, " ")
      for (i = 1; i <= count; i++) if (all[i] != $8) others = others " " all[i]
      print "@" name, $3, $8, others, $6, $7, $5
    }' "$name" || return
  done
  case $* in *[*?]*) ;; *) return 0 ;; esac
  sort /etc/group | awk -F : -v OFS='\t' '
    { gsub(/\t/, " "); sub(/^ +/, "") }
    /^(#|$)/ { next }
    FILENAME != "/etc/passwd" {
      if (!($3 in named)) named[$3] = $1
      count = split($4, members, ",")
      for (i = 1; i <= count; i++) member[members[i], ++memberships[members[i]]] = $1
      next
    }
    {
      group = ($4 in named) ? named[$4] : $4
      others = ""
      for (i = 1; i <= memberships[$1]; i++) if (member[$1, i] != group) others = others " " member[$1, i]
      print "=" $1 (seen[$1]++ ? " (" seen[$1] ")" : ""), $3, group, others, $6, $7, $5
    }' - /etc/passwd
}
