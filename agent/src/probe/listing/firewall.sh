# shellcheck shell=sh
# shellcheck disable=SC2016,SC2154

# A row for each chain or set, with its lines as fields. It has no counters, and no elements that time out.
list_firewall() {
  PATH=$PATH:/usr/sbin:/sbin tools=
  # Root lacks CAP_NET_ADMIN in a container whose network is not its own.
  if [ "$uid" = 0 ] && grep -qs '^CapEff:.*[02468ace]...$' /proc/self/status; then
    echo '!rules'
    return
  fi
  is_loaded=1
  has_nf_tables || is_loaded=''
  if command -v nft >/dev/null; then
    tools=nft
    [ -z "$is_loaded" ] || nft_rules || return
  fi
  for family in iptables ip6tables; do
    if command -v "$family-nft-save" >/dev/null; then
      [ -z "$is_loaded" ] || iptables_rules "$family" "$family-nft-save" || return
      ! command -v "$family-legacy-save" >/dev/null || iptables_rules "$family-legacy" "$family-legacy-save" || return
    elif command -v "$family-save" >/dev/null; then
      iptables_rules "$family" "$family-save" || return
    else
      continue
    fi
    tools=$family
  done
  [ "$tools" ] || echo '!rules'
}

nft_rules() {
  rules=$(quietly nft --stateless list ruleset) || { lines "$rules" && return 1; }
  lines "$rules" | awk '
    /^table / { table = $2 "/" $3; next }
    /^\t[a-z].*[{]$/ { name = "=nft/" table "/" $(NF - 1); text = ""; is_dynamic = 0; next }
    /^\t[}]/ { if (text != "" && text !~ /^\ttype [^\t]*policy accept;$/) print name text; next }
    /^\t[a-z]/ { sub(/^\t/, ""); print "=nft/" table "/" $1 "\t" $0; next }
    /^\t\t/ {
      gsub(/\t/, " "); sub(/^ +/, "")
      if ($0 ~ /^(flags .*(dynamic|timeout)|timeout )/) is_dynamic = 1
      if (is_dynamic && $1 == "elements") in_elements = 1
      if (!in_elements) text = text "\t" $0
      if ($0 ~ /[}]$/) in_elements = 0
    }'
}

iptables_rules() {
  rules=$(quietly "$2") || { lines "$rules" && return 1; }
  lines "$rules" | awk -v tool="$1" '
    { gsub(/\t/, " ") }
    /^[*]/ { table = "=" tool "/" substr($1, 2) "/" }
    /^:/ && $2 != "ACCEPT" && $2 != "-" { text[table substr($1, 2)] = "\t-P " substr($1, 2) " " $2 }
    /^-A / { text[table $2] = text[table $2] "\t" $0 }
    END { for (chain in text) print chain text[chain] }'
}
