"""A FUSE mount of a folder, with the faults of mounted buckets: no flock, changing inode numbers.

Usage: mount.py FOLDER MOUNT_POINT. All files get new numbers when FOLDER/epoch changes its size.
"""

import errno
import os
import sys

import mfusepy

_FIELDS = ("st_mode", "st_nlink", "st_size", "st_uid", "st_gid")


class Mirror(mfusepy.Operations):
    use_ns = True

    def __init__(self, folder):
        self.folder = folder

    def getattr(self, path, fh=None):
        status = os.lstat(self.folder + path)
        times = {name: getattr(status, f"{name}_ns") for name in ("st_mtime", "st_ctime")}
        number = status.st_ino + (os.path.getsize(f"{self.folder}/epoch") << 40)
        return {name: getattr(status, name) for name in _FIELDS} | times | {"st_ino": number}

    def readdir(self, path, fh):
        return [
            (name, self.getattr(f"{path}/{name}"), 0) for name in os.listdir(self.folder + path)
        ]

    def open(self, path, flags):
        return os.open(self.folder + path, flags)

    def create(self, path, mode, flags=None):
        return os.open(self.folder + path, os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        os.close(fh)
        return 0

    def mkdir(self, path, mode):
        os.mkdir(self.folder + path, mode)

    def rename(self, old, new):
        os.rename(self.folder + old, self.folder + new)

    def unlink(self, path):
        os.unlink(self.folder + path)

    def utimens(self, path, times=None):
        os.utime(self.folder + path, ns=times)

    def flock(self, path, fh, op):
        raise mfusepy.FuseOSError(errno.ENOSYS)


if __name__ == "__main__":
    folder, point = sys.argv[1:]
    unbuffered = {"attr_timeout": 0, "entry_timeout": 0}
    mfusepy.FUSE(Mirror(folder), point, foreground=True, nothreads=True, use_ino=True, **unbuffered)
