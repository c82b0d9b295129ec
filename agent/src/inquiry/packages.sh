# shellcheck shell=sh
# shellcheck disable=SC2016,SC2086,SC2154
# The agent sets $dated, $links, $packaged, $packages and $names, each to a list of lines.
tab='	' info=/var/lib/dpkg/info

lines() {
  printf '%s\n' "$@"
}

for_each() {
  grep . | tr '\n' '\0' | xargs -0 -r "$@"
}

# Prints where each link leads, and then when each path and each package last changed.
date_all() {
  targets=
  [ -z "$links" ] || targets=$(lines "$links" | for_each realpath)
  lines "$targets"
  mark targets
  times=$(lines "$dated" "$targets" | for_each stat -c '%Z %f %n' -- | head -c 16777216; install_times)
  lines "$times"
  mark times
}

install_times() {
  [ "$packages" ] || return 0
  case $family in
  apt)
    set +f
    for name in $packages; do lines "$info/$name.list" "$info/$name":*.list; done |
      for_each stat -c '%Y 0 %n' -- | sed "s|$info/\\([^:]*\\).*\\.list\$|package:\\1|"
    ;;
  dnf | zypper) rpm -q --qf '%{INSTALLTIME} 0 package:%{NAME}\n' -- $packages ;;
  esac
}

# A row for each package that changed: what it needs, and the names by which others may need it.
dependencies() {
  case $family in
  apt) dpkg-query -W -f '${Package}\t${Pre-Depends},${Depends}\t${Package}\n' -- $packages ;;
  dnf | zypper) rpm -q --qf '%{NAME}\t[%{REQUIRENAME},]\t[%{PROVIDENAME},]\n' -- $packages ;;
  esac
}

# For each package that changed, the lines of its scripts and of its sysusers files that may make an account.
account_scripts() (
  set +f
  for name in $packages; do
    case $family in
    apt)
      cat "$info/$name".p*inst "$info/$name":*.p*inst
      cat "$info/$name.list" "$info/$name":*.list | sysusers
      ;;
    dnf | zypper)
      rpm -q --qf '%{PREIN}\n%{POSTIN}\n' -- "$name"
      rpm -ql -- "$name" | sysusers
      ;;
    esac | awk -v package="$name" '
      sub(/\\$/, " ") { held = held $0; next }
      { $0 = held $0; held = "" }
      /add(user|group)|(user|group)add|^[ug]!?[ \t]|^[ \t]*[A-Za-z_]+=/ && $1 !~ /^#/ { print package "\t" $0 }'
  done
)

sysusers() {
  grep '/sysusers\.d/.*\.conf$' | for_each cat --
}

# Prints a row for each package that lists one of the paths, and then the hashes of the files among them.
look_up() {
  give_way
  listed=$(
    {
      lines "$packaged" "$dated" "$targets" | sed 's/^/?/'
      case $family in
      apt) dpkg_files ;;
      dnf | zypper)
        rpm -qa --qf '[%{=NAME}\t%{FILENAMES}\t%{FILEDIGESTS}\t%{FILEMODES:octal}\t%{FILEUSERNAME}\t%{FILEGROUPNAME}\t%{FILELINKTOS}\n]'
        ;;
      esac
    } | keep_asked | head -c 16777216
  )
  lines "$listed"
  mark listed
  {
    digested . | for_each sha256sum --
    digested '^................................$' | for_each md5sum --
  } | head -c 16777216
}

# dpkg has the paths in one file, most digests in another, and those of configuration files in a third.
dpkg_files() (
  dpkg-query -W -f '!${Package}\n${Conffiles}\n'
  set +f
  lines "$info"/*.list
)

# Where /bin is /usr/bin, a package may list either.
keep_asked() {
  awk -F "$tab" -v OFS="$tab" '
    function merged(path) { return path ~ /^\/(s?bin|lib[0-9x]*)(\/|$)/ ? "/usr" path : path }
    function read_diversions(    file, from, to, by) {
      file = "/var/lib/dpkg/diversions"
      while ((getline from <file) > 0 && (getline to <file) > 0 && (getline by <file) > 0) {
        diverted[from] = to
        diverter[from] = by
      }
    }
    function read_list(list,    package, path, place, own, count, sums, line, digests) {
      package = list
      sub(/.*\//, "", package)
      sub(/(:.*)?\.list$/, "", package)
      while ((getline path <list) > 0) {
        place = merged((path in diverted) && diverter[path] != package ? diverted[path] : path)
        if (place in asked) { own[path] = asked[place]; count++ }
      }
      close(list)
      if (!count) return
      sums = substr(list, 1, length(list) - 4) "md5sums"
      while ((getline line <sums) > 0) digests["/" substr(line, 35)] = substr(line, 1, 32)
      close(sums)
      for (path in own) print package, own[path], ((package, path) in conffiles) ? conffiles[package, path] : digests[path]
    }
    BEGIN { read_diversions() }
    /^[?]/ { asked[merged(substr($0, 2))] = substr($0, 2); next }
    /^!/ { owner = substr($0, 2); next }
    /^ / {
      if (match($0, / [0-9a-f]+$/)) conffiles[owner, substr($0, 2, RSTART - 2)] = substr($0, RSTART + 1)
      next
    }
    /^\// { read_list($0); next }
    NF == 7 && (merged($2) in asked) { $2 = asked[merged($2)]; print }'
}

# The listed paths that are plain files, and whose digest matches $1.
digested() {
  lines "$listed" | awk -F "$tab" -v shape="$1" '$3 ~ shape && !seen[$2]++ { print $2 }' | while IFS= read -r path; do
    [ ! -f "$path" ] || [ -L "$path" ] || lines "$path"
  done
}
