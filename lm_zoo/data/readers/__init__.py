"""Read people's own files, whatever their format, as a stream of documents."""

from lm_zoo.data.readers.labels import label_key
from lm_zoo.data.readers.reading import read
from lm_zoo.data.readers.rows import ReadOptions, Rows
from lm_zoo.data.readers.source import find_files

__all__ = ["ReadOptions", "Rows", "find_files", "label_key", "read"]
