# shellcheck shell=sh
# Leaves a tool that makes and installs an empty package: deb NAME VERSION
cat >/usr/local/bin/deb <<'END'
#!/bin/sh -e
mkdir -p /tmp/deb/DEBIAN
printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: lab\nDescription: test\n' "$1" "$2" >/tmp/deb/DEBIAN/control
dpkg-deb --build /tmp/deb /tmp/made.deb
dpkg -i /tmp/made.deb
END
chmod +x /usr/local/bin/deb
