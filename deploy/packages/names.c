/* A static program must load no library of the machine that it runs on, since that may be of another glibc.
   So it looks names up only in the ways that are built in, whatever /etc/nsswitch.conf says. */
#include <nss.h>

__attribute__((constructor)) static void use_built_in_sources(void) {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
  __nss_configure_lookup("group", "files");
  __nss_configure_lookup("services", "files");
}
