# shellcheck shell=sh
install -d -o mysql /run/mysqld
mariadbd --user=mysql --skip-networking >/var/log/mariadb.log 2>&1 &
until_true mariadb -e 'SELECT 1'
