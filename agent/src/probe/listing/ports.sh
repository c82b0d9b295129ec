# shellcheck shell=sh
# shellcheck disable=SC2016

# A row for each address that is listened on, with the uids of its sockets. The kernel picks ports of the ephemeral
# range anew at each start. So those count only where a query names the number, apart from TCP that other hosts can
# reach, which has one row for the address.
list_ports() {
  range=$(cat /proc/sys/net/ipv4/ip_local_port_range) || return
  tables=/proc/net/tcp
  for table in tcp6 udp udp6; do
    [ ! -e "/proc/net/$table" ] || tables="$tables /proc/net/$table"
  done
  # shellcheck disable=SC2086
  sockets=$(awk -v range="$range" -v order="$(printf '\1\0' | od -An -tu2)" '
    BEGIN { split(range, ends, " "); asked = ARGV[1] " "; ARGV[1] = "" }
    function number(hex,    i, value) {
      for (i = 1; i <= length(hex); i++) value = value * 16 + index("0123456789ABCDEF", substr(hex, i, 1)) - 1
      return value
    }
    # The kernel prints each four bytes of an address as a number.
    function byte(hex, i) { return number(substr(hex, 2 * (order + 0 == 1 ? i - i % 4 + 3 - i % 4 : i) + 1, 2)) }
    function address(hex,    i, text, zeros) {
      if (length(hex) == 8) return byte(hex, 0) "." byte(hex, 1) "." byte(hex, 2) "." byte(hex, 3)
      for (i = 0; i < 16; i += 2) text = text sprintf(":%x", byte(hex, i) * 256 + byte(hex, i + 1))
      text = text ":"
      if (text ~ /^:0:0:0:0:0:ffff:/) return "[::ffff:" address(substr(hex, 25)) "]"
      for (zeros = ":0:0:0:0:0:0:0:0:"; length(zeros) > 3; zeros = substr(zeros, 3)) if (sub(zeros, "::", text)) break
      if (text !~ /^::/) text = substr(text, 2)
      if (text !~ /::$/) text = substr(text, 1, length(text) - 1)
      return "[" text "]"
    }
    { protocol = substr(FILENAME, 11, 3) }
    $4 == (protocol == "tcp" ? "0A" : "07") {
      split($2, own, ":")
      host = address(own[1])
      port = number(own[2])
      # Hosts that are tuned for many connections widen the range over the ports of their servers.
      if (port >= ends[1] + 0 && port >= 32768 && port <= ends[2] + 0 && !index(asked, ":" port " ")) {
        if (protocol == "udp" || host ~ /^(127\.|\[::1\]|\[::ffff:127\.)/) next
        port = "ephemeral"
      }
      print "=" protocol "/" host ":" port "\t" $8
    }' " $*" $tables) || return
  lines "$sockets" | sort -u | awk -F '\t' 'NF { uids[$1] = uids[$1] " " $2 } END { for (name in uids) print name "\t" uids[name] }'
}
