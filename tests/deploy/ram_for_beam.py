"""Teaches Beam TensorFlow's in-memory file system, `ram://`."""

import io
import posixpath

import tensorflow as tf
from apache_beam.io import filesystem

gfile = tf.io.gfile


class _Download(io.BytesIO):
    mode = "rb"


class _Upload(io.BytesIO):
    mode = "wb"

    def __init__(self, path):
        super().__init__()
        self._path = path

    def close(self):
        if not self.closed:
            gfile.makedirs(posixpath.dirname(self._path))
            with gfile.GFile(self._path, "wb") as file:
                file.write(self.getvalue())
        super().close()


def _compressed(file, path, compression):
    types = filesystem.CompressionTypes
    compression = types.detect_compression_type(path) if compression == types.AUTO else compression
    is_plain = compression == types.UNCOMPRESSED
    return file if is_plain else filesystem.CompressedFile(file, compression)


class RamFileSystem(filesystem.FileSystem):
    # Beam finds every subclass, so tests switch this one on and off.
    is_registered = False

    @classmethod
    def scheme(cls):
        return "ram" if cls.is_registered else "unregistered-ram"

    def join(self, base, *paths):
        return posixpath.join(base, *paths)

    def split(self, path):
        return posixpath.split(path)

    def mkdirs(self, path):
        gfile.makedirs(path)

    def has_dirs(self):
        return False

    def _list(self, prefix):
        for depth in range(8):
            for path in gfile.glob(f"{prefix}*{'/*' * depth}"):
                if not gfile.isdir(path):
                    yield self.metadata(path)

    def create(self, path, mime_type=None, compression_type="auto"):
        return _compressed(_Upload(path), path, compression_type)

    def open(self, path, mime_type=None, compression_type="auto"):
        with gfile.GFile(path, "rb") as file:
            return _compressed(_Download(file.read()), path, compression_type)

    def copy(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            gfile.copy(source, target, overwrite=True)

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            gfile.rename(source, target, overwrite=True)

    def exists(self, path):
        return gfile.exists(path)

    def size(self, path):
        return gfile.stat(path).length

    def last_updated(self, path):
        return 0

    def checksum(self, path):
        return str(self.size(path))

    def metadata(self, path):
        return filesystem.FileMetadata(path, self.size(path))

    def delete(self, paths):
        for path in filter(gfile.exists, paths):
            (gfile.rmtree if gfile.isdir(path) else gfile.remove)(path)
