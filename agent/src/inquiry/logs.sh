# shellcheck shell=sh
# shellcheck disable=SC2016,SC2154

# Prints the lines of each log that are near the moments in $times. With an argument, some subject has no moment.
read_logs() {
  unset TZ
  set +f
  read -r now year <<END
$(date '+%s %Y')
END
  moments=$(lines "$times" | awk '$1 ~ /^[0-9]+$/ && !seen[$1]++ { print $1 }' | sort -n | tail -n 5000)
  first=${moments%%[!0-9]*} last=${moments##*[!0-9]}
  zone=$(date -d "@${last:-$now}" +%z)
  since=$((${first:-$now} - 3600)) until=$((${last:-$now} + 2))
  if [ "$1" ]; then
    until=$((now + 2))
    [ "$since" -lt $((now - 604800)) ] || since=$((now - 604800))
  fi

  {
    timeout 10 journalctl -qar --no-pager -o short-unix --since "@$since" --until "@$until" \
      -t sudo -t sudo-rs -t sshd -t sshd-session | head -c 8388608
    echo
    sudo_log=$(timeout 5 sed -n 's/^Defaults.*logfile *= *"*\([^", ]*\).*/\1/p' /etc/sudoers /etc/sudoers.d/* | tail -n 1)
    ends_of /var/log/auth.log /var/log/secure /var/log/messages "${sudo_log:-/var/log/sudo.log}"
  } | stamp 'COMMAND=|: Accepted ' | nearest
  mark auth
  [ ! -r /var/log/audit/audit.log ] || ends_of /var/log/audit/audit.log | audit_events | stamp . | nearest
  mark audit
  ends_of /var/log/dpkg.log /var/log/dnf.rpm.log /var/log/yum.log /var/log/zypp/history |
    stamp '^(install|upgrade|remove|purge) |^[|](install|remove)|(Installed|Upgrade|Updated|Downgrade|Erased?): ' | nearest
  mark package
  timeout 5 last -w --time-format iso -n 100 | head -c 65536
  mark wtmp
  set -f
}

# The end of each log, and of its last rotated copy. A FIFO or a device is no log.
ends_of() {
  for log; do
    shift
    rotated=$log.1
    for copy in "$log"-*[0-9]; do [ ! -f "$copy" ] || rotated=$copy; done
    for file in "$rotated" "$log"; do [ ! -f "$file" ] || set -- "$@" "$file"; done
  done
  [ $# = 0 ] || timeout 5 tail -c 8388608 -- "$@"
}

short_lines() {
  tr -d '\000' | cut -b 1-1500
}

# Turns the time at the start of each line into Unix time, and keeps the last lines whose rest matches $1.
stamp() {
  short_lines | awk -v wanted="$1" -v now="$now" -v year="$year" -v zone="$zone" -v since="$since" -v until="$until" '
    function epoch(y, m, d, clock, offset,    days, east) {
      if (m < 3) { y--; m += 12 }
      days = 365 * y + int(y / 4) - int(y / 100) + int(y / 400) + int((153 * (m - 3) + 2) / 5) + d - 719469
      sub(/:/, "", offset)
      east = (substr(offset, 2, 2) * 3600 + substr(offset, 4, 2) * 60) * (offset ~ /^-/ ? -1 : 1)
      return days * 86400 + substr(clock, 1, 2) * 3600 + substr(clock, 4, 2) * 60 + substr(clock, 7, 2) - east
    }
    function flush() {
      if (time >= since && time <= until && text ~ wanted) kept[count++ % 10000] = sprintf("%.0f\t%s", time, text)
      time = 0
    }
    # sudo wraps the lines of its own file.
    /^    / { if (length(text) < 1500) text = text substr($0, 4); next }
    { flush() }
    match($0, /^[0-9]+\.[0-9]+ /) { time = int(substr($0, 1, RLENGTH - 1)); text = substr($0, RLENGTH + 1) }
    match($0, /^[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9][T ][0-9][0-9]:[0-9][0-9]:[0-9][0-9][.0-9]*(Z|[-+][0-9:]+)? ?/) {
      text = substr($0, RLENGTH + 1)
      offset = substr($0, 20, RLENGTH - 19)
      gsub(/^[.0-9]*| /, "", offset)
      time = epoch(substr($0, 1, 4) + 0, substr($0, 6, 2) + 0, substr($0, 9, 2) + 0, substr($0, 12, 8), offset == "" ? zone : offset)
    }
    /^[A-Z][a-z][a-z] [ 0-9][0-9] [0-9][0-9]:[0-9][0-9]:[0-9][0-9] / {
      text = substr($0, 17)
      month = (index("JanFebMarAprMayJunJulAugSepOctNovDec", $1) + 2) / 3
      time = epoch(year + 0, month, $2 + 0, $3, zone)
      if (time > now + 86400) time = epoch(year - 1, month, $2 + 0, $3, zone)
    }
    END { flush(); for (slot in kept) print kept[slot] }'
}

# Keeps the few lines before each moment, and more of those that have one of $names. All moments take turns.
nearest() {
  set -f
  IFS='
'
  # shellcheck disable=SC2086
  { for moment in $moments $now; do echo "$((moment + 1)).5"; done && cat; } | sort -rn | awk '
    BEGIN { for (count = 0; count + 1 < ARGC; count++) name[count + 1] = ARGV[count + 1]; ARGC = 1 }
    !/\t/ { moment = $1; split("", taken); next }
    !seen[$0]++ {
      is_named = 0
      for (i = 1; i <= count && !is_named; i++) is_named = index($0, name[i]) > 0
      rank = ++taken[is_named, /COMMAND=/]
      if (is_named ? rank <= 40 : rank <= 10 && moment - $1 <= 3602) print rank * (is_named ? 1 : 2) "\t" $0
    }' $names | sort -n | head -n 300
}

# One line for the records of each event, with only the fields that say who did what.
audit_events() {
  short_lines | tr "\\035'" '  ' | awk '
    BEGIN { while ((getline entry <"/etc/passwd") > 0) { split(entry, field, ":"); if (!(field[3] in user)) user[field[3]] = field[1] } }
    !/^(node=[^ ]* )?type=(SYSCALL|CWD|PATH|PROCTITLE|USER_CMD) msg=audit[(]/ { next }
    {
      match($0, /[(][0-9.:]*/)
      id = substr($0, RSTART + 1, RLENGTH - 1)
      if (id != event) printf "\n%s", substr(id, 1, index(id, ":") - 1)
      event = id
      for (i = 1; i <= NF; i++) {
        if ($i ~ /^(auid|AUID|success|res|exe|cwd|name|cmd|proctitle)=/) printf " %s", $i
        if ($i ~ /^auid=/ && (substr($i, 6) in user)) printf " AUID=\"%s\"", user[substr($i, 6)]
      }
    }
    END { print "" }'
}
