# shellcheck shell=sh
# shellcheck disable=SC2016,SC2154

# A row for each name: its versions, their architectures, and its status unless it is fully installed.
list_packages() {
  find_family >/dev/null
  case $family in
  apt) installed=$(dpkg_packages "$@") ;;
  dnf | zypper) installed=$(rpm_packages "$@") ;;
  apk) installed=$(apk_packages) ;;
  *) ! echo '/etc/os-release is unreadable, or names no system with apt, dnf, zypper or apk' ;;
  esac || { lines "$installed" && return 1; }
  lines "$installed" | sort | awk -F "$tab" '
    function add(list, name, value) { list[name] = (name in list) && list[name] != "" ? list[name] ", " value : value }
    NF > 2 {
      if (!seen[$1, "version", $2]++) add(versions, $1, $2)
      if (!seen[$1, "architecture", $2, $3]++) add(architectures, $1, $3)
      if ($4 != "" && !seen[$1, "status", $4]++) add(statuses, $1, $4)
    }
    END { for (name in versions) print name "\t" versions[name] "\t" architectures[name] "\t" statuses[name] }'
}

dpkg_packages() {
  all=$(quietly dpkg-query -W -f '${Package}\t${Version}\t${Architecture}\t${db:Status-Status}\n') || { lines "$all" && return 1; }
  [ "$all" ] || { echo "dpkg's database lists no package, not even dpkg" && return 1; }
  lines "$all" | awk -F "$tab" '
    BEGIN { for (i = 1; i < ARGC; i++) asked[ARGV[i]]; ARGC = 1 }
    $4 == "not-installed" || $4 == "config-files" { next }
    {
      rest = "\t" $2 "\t" $3 "\t" ($4 ~ /^(installed|triggers-)/ ? "" : $4)
      print "=" $1 rest
      if ($1 in asked) print "@" $1 rest
      if (($1 ":" $3) in asked) print "@" $1 ":" $3 rest
    }' "$@"
}

rpm_packages() {
  fields='\t%{EPOCHNUM}:%{VERSION}-%{RELEASE}\t%{ARCH}\n' all=
  for name; do
    if is_glob "$name"; then
      [ "$all" ] || all=$(quietly rpm -qa --qf "=%{NAME}$fields") || { lines "$all" && return 1; }
      [ "$all" ] || { echo "rpm's database lists no package" && return 1; }
    elif answer=$(rpm -q --qf "@$name$fields" -- "$name" 2>&1); then
      lines "$answer"
    elif [ "$answer" != "package $name is not installed" ]; then
      lines "$answer"
      return 1
    fi
  done
  lines "$all"
}

apk_packages() {
  for database in /lib/apk/db/installed /usr/lib/apk/db/installed; do
    [ ! -e "$database" ] || break
  done
  awk -v RS= -F '\n' '{
    split("", field)
    for (i = 1; i <= NF; i++) field[substr($i, 1, 1)] = substr($i, 3)
    rest = field["P"] "\t" field["V"] "\t" field["A"] "\t" ("f" in field ? "broken" : "")
    print "=" rest "\n@" rest
  }' "$database"
}
