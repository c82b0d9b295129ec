# shellcheck shell=sh
# Leaves a tool that makes a loop device, which goes when the lab does: disk NAME SIZE
mount -t sysfs sys /sys
mknod /dev/loop-control c 10 237
cat >/usr/local/bin/disk <<'END'
#!/bin/sh -e
truncate -s "$2" "/srv/$1.img"
for _ in 1 2 3 4 5; do
  device=$(losetup -f)
  [ -e "$device" ] || mknod "$device" b 7 "${device#/dev/loop}"
  # Another lab may have taken it since.
  if losetup "$device" "/srv/$1.img"; then
    exec 3<"$device"
    sleep infinity >/dev/null 2>&1 &
    ln -s "$device" "/dev/$1"
    exec losetup -d "$device"
  fi
  rm "$device"
done
exit 1
END
chmod +x /usr/local/bin/disk
# Many kernels for tests have no device mapper, so volumes are never activated.
printf 'global { activation = 0 }\ndevices { scan_lvs = 0 }\n' >/etc/lvm/lvmlocal.conf
