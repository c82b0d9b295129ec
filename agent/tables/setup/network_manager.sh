# shellcheck shell=sh
mount -o ro -t sysfs sys /sys
mkdir -p /run/dbus
dbus-daemon --system
printf '[main]\ndns=none\nno-auto-default=*\n[keyfile]\nunmanaged-devices=*,except:interface-name:wire0\n' >/etc/NetworkManager/conf.d/lab.conf
NetworkManager
until_true nmcli general
