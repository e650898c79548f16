// Preloaded into the supervisor, this kills it at a chosen moment, or fails one commit.
//
// Each commit has two moments: before its first write to the WAL, and after the WAL's sync. The length of the file that
// CRASH_COUNTDOWN names is how many moments are left. The last one removes the file.
// If CRASH_MISHAP is FullDisk, only the first of the two counts, and that write fails for want of room.

#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Only the store's thread writes to the WAL.
static int is_committing;

static int is_wal(int fd) {
  static const char name[] = "/state.db-wal";
  char link[32], path[4096];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t length = readlink(link, path, sizeof path), ending = sizeof name - 1;
  return length >= ending && memcmp(path + length - ending, name, ending) == 0;
}

static int kills(void) {
  const char *mishap = getenv("CRASH_MISHAP");
  return !mishap || strcmp(mishap, "FullDisk") != 0;
}

static int is_last_moment(void) {
  const char *countdown = getenv("CRASH_COUNTDOWN");
  struct stat left;
  if (!countdown || stat(countdown, &left) != 0) return 0;
  if (left.st_size <= 1) return unlink(countdown) == 0;
  if (truncate(countdown, left.st_size - 1) != 0) perror(countdown);
  return 0;
}

ssize_t pwrite64(int fd, const void *bytes, size_t length, off64_t offset) {
  if (!is_committing && is_wal(fd)) {
    if (is_last_moment()) {
      if (kills()) kill(getpid(), SIGKILL);
      errno = ENOSPC;
      return -1;
    }
    is_committing = 1;
  }
  return syscall(SYS_pwrite64, fd, bytes, length, offset);
}

ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset) { return pwrite64(fd, bytes, length, offset); }

static int synced(int fd, int result) {
  if (result == 0 && is_committing && is_wal(fd)) {
    is_committing = 0;
    if (kills() && is_last_moment()) kill(getpid(), SIGKILL);
  }
  return result;
}

int fsync(int fd) { return synced(fd, syscall(SYS_fsync, fd)); }

int fdatasync(int fd) { return synced(fd, syscall(SYS_fdatasync, fd)); }
