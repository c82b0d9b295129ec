# shellcheck shell=sh
# shellcheck disable=SC2016,SC2154

# Finds the paths of a query, in the shell itself: it needs no process, and never touches a mount that may be dead.
# A path to describe is printed after F, its query and $want: h to hash it, m for its metadata alone, d for that of
# directories only. With $want = ?, or for a name that would break a line, the agent describes it instead.

# Sets three lists of mount points, a line each: $remote, which hang when their server is gone, $local, which may hold
# programs, and $mounted, which has all.
find_mounts() {
  mounts=$(awk '
    $2 == "/" { next }
    { point = $2; gsub(/\\040/, " ", point); all = all point "\n" }
    $2 ~ /^\/(proc|sys)(\/|$)/ { next }
    $3 ~ /^(nfs|cifs|smb|ceph|9p|afs|autofs|lustre|gpfs|virtiofs|fuse$|fuse\.)/ { remote = remote point "\n"; next }
    $3 !~ /^(overlay|squashfs|nsfs|devpts|mqueue|proc|sysfs|rpc_pipefs)$/ { disks = disks point "\n" }
    END { printf "\n%s//\n%s//\n%s.", remote, disks, all }' /proc/self/mounts)
  remote=${mounts%%//*} mounts=${mounts#*//}
  local=${mounts%%//*} mounted=${mounts#*//}
}

is_remote() {
  case $remote in *"$nl$1$nl"*) ;; *) return 1 ;; esac
}

# Prints the note $1 about the path $2, which gets the octal escapes of getfattr.
note() {
  escaped='' rest=${2:-/}
  while :; do
    plain=${rest%%[\\"$nl"]*}
    escaped=$escaped$plain rest=${rest#"$plain"}
    case $rest in '') break ;; \\*) escaped=$escaped'\134' ;; *) escaped=$escaped'\012' ;; esac
    rest=${rest#?}
  done
  printf '+%s\t%s\t%s\n' "$query" "$1" "$escaped"
}

found() {
  if is_remote "$1"; then
    note '?' "$1"
  elif [ "$want" != d ] || { [ ! -L "$1" ] && [ -d "$1" ]; }; then
    case $want$1 in
    '?'* | *["$nl$tab"\\]* | *' -> '*) note '?' "$1" ;;
    *) printf 'F\t%s\t%s\t%s\n' "$query" "$want" "$1" ;;
    esac
  fi
}

# The arguments are a directory, which is empty for the root, and the components of a pattern below it: =NAME, ~GLOB,
# ** for any number of directories, and to end with, all for all below or privileged for the privileged files below.
walk() {
  depth=0
  if [ $# = 1 ]; then found "${1:-/}"; else enter "$@"; fi
  printf '+%s\t.\n' "$query"
}

enter() {
  [ -x "$1/" ] || { note '!' "$1" && return; }
  case $2 in
  =*)
    child=$1/${2#=}
    if is_remote "$child" || [ -L "$child" ] || [ -e "$child" ]; then step "$child" "$@"; fi
    return
    ;;
  privileged) sweep "$1" && return ;;
  '**') skip "$@" ;;
  esac
  [ -r "$1/" ] || { note '!' "$1" && return; }
  [ "$depth" -lt 64 ] || { note T "$1" && return; }
  depth=$((depth + 1))
  if [ "$2$want" = allh ] || [ "$2$want" = allm ]; then take_all "$1"; else each_child take "$@"; fi
  depth=$((depth - 1))
}

# What `each_child take` does for all, with as few calls as can be, since most paths come this way.
take_all() {
  set +f
  case $remote in *"$nl$1/"*) each_child take "$1" all; return ;; esac
  for child in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    case $child in
    *[*"$nl$tab"\\]* | *' -> '*) if [ -L "$child" ] || [ -e "$child" ]; then take "$child" "$1" all; fi ;;
    *)
      if excluded "$child"; then continue; fi
      printf 'F\t%s\t%s\t%s\n' "$query" "$want" "$child"
      [ -L "$child" ] || [ ! -d "$child" ] || enter "$child" all
      ;;
    esac
  done
}

# Runs $1 for each entry of the directory $2, with that entry and then the arguments from $2 on.
each_child() {
  set +f
  for child in "$2"/* "$2"/.[!.]* "$2"/..?*; do
    case $child in
    */'*' | */'.[!.]*' | */'..?*') [ -L "$child" ] || [ -e "$child" ] || continue ;;
    esac
    call "$child" "$@"
  done
}

call() {
  child=$1 action=$2
  shift 2
  "$action" "$child" "$@"
}

take() {
  if excluded "$1"; then return; fi
  case $3 in
  '~'*)
    # shellcheck disable=SC2254
    case ${1##*/} in ${3#?}) step "$@" ;; esac
    return
    ;;
  all) found "$1" ;;
  esac
  child=$1
  shift 2
  if is_remote "$child"; then
    note "D$#" "$child"
  elif [ ! -L "$child" ] && [ -d "$child" ]; then
    enter "$child" "$@"
  fi
}

skip() {
  child=$1
  shift 2
  enter "$child" "$@"
}

# Goes on from $1, which is in the directory $2 and has matched the component $3. A link that is not root's may be a
# false trail, so the agent decides who follows it.
step() {
  child=$1
  shift 3
  if excluded "$child"; then
    return
  elif [ $# = 0 ]; then
    found "$child"
  elif is_remote "$child"; then
    note "D$#" "$child"
  elif [ -L "$child" ] && ! { [ "$want" != '?' ] && [ "$(stat -c %u -- "$child")" = 0 ] && [ -d "$child" ]; }; then
    note "D$#" "$child"
  elif [ -d "$child" ]; then
    enter "$child" "$@"
  fi
}

# Finds the setuid, setgid and capability-bearing files on the disks at and below a directory.
sweep() {
  {
    {
      search "$1"
      lines "$local" | while IFS= read -r point; do
        case $point in "$1"/*) search "$point" ;; esac
      done
      printf '/dev/null\0'
    } | { xattrs || { [ $? = 127 ] && cat >/dev/null; } || note '!' "$1" >&4; } | while IFS= read -r line; do
      case $line in
      '# file: '*) name=${line#'# file: '} ;;
      security.*) case $name in *\\*) printf '+%s\t?\t%s\n' "$query" "$name" ;; *) found "$name" ;; esac ;;
      esac
    done
  } 4>&1
  true
}

# Prints the programs of one file system for `xattrs`, and hands those with a special bit to `found`.
search() {
  if excluded "$1" || is_remote "$1"; then return; fi
  case $remote in
  *"$nl$1/"*)
    [ -r "$1/" ] || note '!' "$1" >&4
    each_child search_entry "$1"
    return
    ;;
  esac
  # No path has two slashes in a row, so they can stand around each.
  { said=$(eval 'find -H "${1:-/}" -xdev' "$prune" '-type f \( \( -perm -4000 -o -perm -2000 \)' \
    '-exec sh -c "printf \"//%s//\" \"\$@\" >&2" sh {} \;' \
    '-o \( -perm -100 -o -perm -010 -o -perm -001 \) -print0 \)' 2>&1 >&5); } 5>&1
  status=$? complaints=
  while :; do
    complaints=$complaints${said%%//*}
    case $said in *//*//*) said=${said#*//} ;; *) break ;; esac
    excluded "${said%%//*}" || found "${said%%//*}" >&4
    said=${said#*//}
  done
  # A file that goes while it is looked at hides nothing.
  [ "$status" = 0 ] || { [ "$complaints" ] && ! printf %s "$complaints" | grep -qv 'No such file'; } || note '!' "$1" >&4
}

search_entry() {
  case $mounted in *"$nl$1$nl"*) ;; *) [ -L "$1" ] || search "$1" ;; esac
}
