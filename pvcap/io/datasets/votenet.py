from pvcap.io.datasets.votenet_export import SCANREFER as SCANREFER  # ALIAS
from pvcap.io.datasets.votenet_export import VOTENET as VOTENET  # ALIAS
from pvcap.io.datasets.votenet_export import make_box_table as with_boxes  # noqa: F401  # ALIAS
