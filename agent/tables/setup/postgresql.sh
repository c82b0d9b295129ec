# shellcheck shell=sh
# Starts the server, and leaves a tool that runs statements: sql DATABASE TEXT
mkdir -p /dev/shm
mount -t tmpfs shm /dev/shm
pg_dropcluster 15 main
pg_createcluster --start -e UTF8 --locale C 15 main -- --no-sync
cat >/usr/bin/sql <<'END'
#!/bin/sh
cd / && printf %s "$2" | PGDATABASE=$1 runuser -u postgres -- psql -q -v ON_ERROR_STOP=1
END
chmod +x /usr/bin/sql
