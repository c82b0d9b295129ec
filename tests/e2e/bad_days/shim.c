/* Moves one process's clock by the seconds in a file, and slows each of its syncs by the milliseconds in another. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long number_in(const char *variable) {
  char text[32] = {0};
  const char *path = getenv(variable);
  int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return 0;
  long length = read(file, text, sizeof text - 1);
  close(file);
  return length > 0 ? atol(text) : 0;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
  int outcome = syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_REALTIME) now->tv_sec += number_in("SHIM_CLOCK");
  return outcome;
}

int fdatasync(int file) {
  usleep(1000 * number_in("SHIM_SYNC"));
  return syscall(SYS_fdatasync, file);
}
