"""Any word: matching what a scan's photos show against text. It needs the extra `images`.

A region is a rectangle in one photo. A thing is the regions of several photos that show the same
place. An object is what the 3D detector found.
"""

from pvcap.photos.scan_photos import Photos, TextMatch
from pvcap.photos.sources import NoPhotosError, read_photos

__all__ = ["NoPhotosError", "Photos", "TextMatch", "read_photos"]
