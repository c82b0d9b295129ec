# shellcheck shell=sh
# shellcheck disable=SC2154
# Prints the system's ID, and then for each file of sources: its name, its first line if it is a regular
# file, the package that owns it, and whether it comes from a service. Each ends in a NUL.

find_family >/dev/null 2>&1
case $family in
  apt) folder=/etc/apt/sources.list.d patterns='*.list *.sources' ;;
  dnf) folder=/etc/yum.repos.d patterns='*.repo' ;;
  *) folder=/etc/zypp/repos.d patterns='*.repo' ;;
esac
[ -e "$folder" ] || exit 0
cd "$folder" || exit
[ -r . ] || { echo "$folder: Permission denied" && exit 1; }
# With a broken database, rpm would say that no package owns a file.
[ "$family" = apt ] || case $(rpm -q rpm 2>&1) in
  *error:* | '') echo 'rpm cannot read its database' && exit 1 ;;
  *'rpm-'[0-9]* | *'is not installed') ;;
  *) echo 'rpm does not run' && exit 1 ;;
esac
printf '%s\0' "$os_id"
set +f
for name in $patterns; do
  [ -e "$name" ] || [ -L "$name" ] || continue
  heading='' owner='' service=''
  if [ -f "$name" ] && [ ! -L "$name" ]; then
    [ -r "$name" ] || { echo "$name: Permission denied" && exit 1; }
    # Any other first line could hold a password.
    IFS= read -r heading <"$name"
    [ "$heading" = "$1" ] || heading=''
    [ "$family" != zypper ] || ! grep -q '^service=' "./$name" || service=yes
  fi
  [ "$family" = apt ] || owner=$(rpm -qf --qf '%{NAME}' "$folder/$name" 2>/dev/null) || owner=''
  printf '%s\0' "$name" "$heading" "$owner" "$service"
done
